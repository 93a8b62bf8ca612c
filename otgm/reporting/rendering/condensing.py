"""A table without the columns that repeat one value. A sentence says what each of them held."""

from dataclasses import replace

from otgm.reporting.exhibits.table import (
    BACKBONE,
    METHOD,
    OWN_BACKBONE,
    PUBLISHED_HEADING,
    Entry,
    Row,
    Table,
)


def _constant_labels(table: Table) -> dict[int, str]:
    """Published rows don't count for the backbone, which their headings can name."""
    constant = {}
    for i, column in enumerate(table.label_columns):
        rows = table.rows if column == BACKBONE else table.rows + table.published
        if len(values := {row.labels[i] for row in rows}) == 1:
            constant[i] = values.pop()
    method = table.label_columns.index(METHOD)
    if len(constant) == len(table.label_columns) or any(
        row.remark or row.is_secondary for row in table.all_rows
    ):
        constant.pop(method, None)
    return constant


def _empty_columns(table: Table) -> dict[int, Entry]:
    columns = [[row.entries[i] for row in table.all_rows] for i in range(len(table.columns))]
    empty = {}
    for i, entries in enumerate(columns):
        own = [entry for entry in entries if entry != Entry()] or [Entry()]
        if table.has_figures and all(entry == own[0] and entry.value is None for entry in own):
            empty[i] = own[0]
    return empty


def condensed(table: Table) -> tuple[Table, str]:
    constant, empty = _constant_labels(table), _empty_columns(table)
    backbone = next((i for i in constant if table.label_columns[i] == BACKBONE), None)

    def narrowed(row: Row) -> Row:
        labels = [label for i, label in enumerate(row.labels) if i not in constant]
        return replace(row, labels=labels, entries=[e for i, e in enumerate(row.entries) if i not in empty])

    def headed(row: Row) -> Row:
        if backbone is None or row.labels[backbone] == OWN_BACKBONE:
            return row
        return replace(row, block=f"{PUBLISHED_HEADING} ({row.labels[backbone]})")

    sentences = [
        f"{table.label_columns[i]}{' =' if len(table.label_columns[i]) == 1 else ':'} {value}."
        for i, value in constant.items()
    ]
    for absent in dict.fromkeys(entry.absent for entry in empty.values() if entry != Entry()):
        names = "; ".join(table.columns[i] for i, entry in empty.items() if entry.absent == absent)
        sentences.append(f"{absent.capitalize()}: {names}.")
    narrow = replace(
        table,
        label_columns=[column for i, column in enumerate(table.label_columns) if i not in constant],
        columns=[column for i, column in enumerate(table.columns) if i not in empty],
        rows=list(map(narrowed, table.rows)),
        published=[narrowed(headed(row)) for row in table.published],
    )
    return narrow, " ".join(sentences)

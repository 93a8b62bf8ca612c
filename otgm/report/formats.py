"""A table as Markdown and CSV, under the short names that users type."""

from collections.abc import Sequence
from dataclasses import replace

from tabulate import tabulate

from otgm.escaping import csv_rows, markdown
from otgm.evaluation.mention import BORROWED_MARK
from otgm.evaluation.notes import lines_of
from otgm.report.table import MARKS, Entry, Row, Table


def as_markdown(table: Table) -> str:
    table = table.cited().worded()

    def line(row: Row) -> list[str]:
        figures = [(f"**{entry}**" if entry.best else str(entry)) + entry.marks for entry in row.entries]
        return [*map(markdown, table.shown_labels(row)), *figures]

    header = [markdown(name) for name in table.label_columns + table.columns]
    lines = []
    for heading, rows in table.blocks.items():
        if heading:
            lines.append([f"*{heading}*"] + [""] * (len(header) - 1))
        lines += map(line, rows)
    alignment = ["left"] * len(table.label_columns) + ["right"] * len(table.columns)
    parts = [
        f"### {markdown(table.title)}",
        f"**{markdown(table.warning)}**" if table.warning else "",
        tabulate(
            lines, header, tablefmt="pipe", disable_numparse=True, colalign=alignment if lines else None
        ),
        "\n".join(f"- {markdown(note)}" for note in lines_of(table.all_notes)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _mark_in_words(row: Row) -> Row:
    labels = [label.replace(BORROWED_MARK, "") for label in row.labels]
    remarks = [row.remark, "" if labels == row.labels else "not trained here"]
    return replace(row, labels=labels, remark="; ".join(filter(None, remarks)))


def as_csv(table: Table) -> str:
    """A line an entry, so that figures stay numbers and nothing that the other forms show by type is lost."""
    table = replace(table, rows=list(map(_mark_in_words, table.rows))).cited().worded()

    def rounded(entry: Entry, number: float | None) -> float | None:
        return None if number is None else round(number, entry.digits + 2)

    def remarks(row: Row, entry: Entry) -> str:
        words = [
            entry.absent if entry.value is None else "",
            "best" if entry.best else "",
            row.remark,
            row.block.lower(),
        ]
        return "; ".join(filter(None, [*words, *(MARKS[mark] for mark in entry.marks)]))

    ours = "this run, on validation data" if table.warning else "this run"
    lines: list[Sequence[object]] = [
        [*map(str.lower, table.label_columns), "origin", "column", "value", "deviation", "remarks"]
    ]
    for origin, rows in ((ours, table.rows), ("published", table.published)):
        lines += [
            [
                *row.labels,
                "committed run" if "not trained here" in row.remark else origin,
                column,
                rounded(e, e.value),
                rounded(e, e.deviation),
                remarks(row, e),
            ]
            for row in rows
            for column, e in zip(table.columns, row.entries, strict=True)
            if e != Entry()
        ]
    return csv_rows(lines)

"""The figure that shows at a glance how the methods separate. It draws some of the tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from otgm.evaluation import mention
from otgm.evaluation.notes import Note, figure_notes, validation_warning
from otgm.evaluation.results import Result
from otgm.report.dot_plot import dot_plot
from otgm.report.latex.tabular import even_slices
from otgm.report.pictures import COLUMN_INCHES, PAGE_INCHES, Picture, in_figures
from otgm.report.table import Table

_MOST_ROWS, _MOST_PANELS, _MOST_PANELS_IN_A_COLUMN = 24, 6, 2
_KEY = Note.in_full("Each panel has its own scale.")


def _best_first(tables: Sequence[Table]) -> list[str]:
    """The methods that have a figure, by how far they lie above their panels' means."""
    gaps: dict[str, list[float]] = {}
    for table in tables:
        for column in zip(*(row.entries for row in table.rows), strict=True):
            values = {
                row.labels[0]: entry.value
                for row, entry in zip(table.rows, column, strict=True)
                if entry.value is not None
            }
            for method, value in values.items():
                gaps.setdefault(method, []).append(fmean(values.values()) - value)
    return sorted(gaps, key=lambda method: fmean(gaps[method]))


def _bands(table: Table, methods: Sequence[str]) -> Iterator[Table]:
    """The table's figures for these methods, a few columns at a time."""
    rows = [row for method in methods for row in table.rows if row.labels[0] == method]
    rows = [row for row in rows if any(entry.value is not None for entry in row.entries)]
    filled = [i for i in range(len(table.columns)) if any(row.entries[i].value is not None for row in rows)]
    title = f"{table.title}, validation data" if table.warning else table.title
    for part in even_slices(len(filled), -(-len(filled) // _MOST_PANELS)) if filled else []:
        yield replace(
            table,
            title=title,
            columns=[table.columns[i] for i in filled[part]],
            rows=[replace(row, entries=[row.entries[i] for i in filled[part]]) for row in rows],
            published=[],
        )


def overview_pictures(drawn: Sequence[Table], results: list[Result]) -> Iterator[Picture]:
    methods = _best_first(drawn)
    if len(methods) < 2:
        return
    ran = [result for result in results if result.done]
    for name, title, own in in_figures("overview", "The methods on every data set", methods, _MOST_ROWS):
        bands = [band for table in drawn for band in _bands(table, own)]
        wide = max(len(band.columns) for band in bands) > _MOST_PANELS_IN_A_COLUMN
        shown = [result for result in ran if mention.label_of(result.cell) in own]
        # The notes on the data differ between the experiments, and stand under their tables.
        notes = [_KEY, *(note for note in figure_notes(shown) if note.brief)]
        draw = partial(dot_plot, bands, PAGE_INCHES if wide else COLUMN_INCHES)
        yield Picture(name, title, draw, notes, validation_warning(shown), wide)

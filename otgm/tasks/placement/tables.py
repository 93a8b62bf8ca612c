"""Placement's tables, and its figure of the error against the number of references."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from otgm.evaluation import mention
from otgm.evaluation.notes import SETTING, Note, method_notes, seeds_note, standing_notes
from otgm.helpers import counted, grouped
from otgm.report.curves import BANDS, Curve, Panel, curve_panels
from otgm.report.pictures import Picture
from otgm.report.ranking import mark_best, rows_from_columns
from otgm.report.table import METHOD, NOT_RUN, STALE, Entry, Table
from otgm.tasks.placement.comparison import difference
from otgm.tasks.placement.results import Placed

_PCK = "within 5% of the object's size"
_TABLES = {  # by metric: the end of the table's name, and its title
    "mean_error": ("", "Mean error of placed keypoints, in pixels"),
    "median_error": ("-median", "Median error of placed keypoints, in pixels"),
    "pck": ("-pck", f"Placed keypoints {_PCK} (PCK, %)"),
    "auroc": ("-confidence", f"How well confidence ranks the keypoints {_PCK} above the others (AUROC)"),
}
_COLUMNS = Note.in_full("A column is a data set and the number of labelled images.")


def _entry(result: Placed | None, references: int, metric: str) -> Entry:
    if result is None:
        return Entry(absent=NOT_RUN)
    if not result.done and all(cell.stale for cell in result.planned):
        return Entry(absent=STALE)
    values = result.over_seeds(references, metric)
    if metric != "auroc" or not len(values):
        return Entry.over_seeds(values, len(result.planned))
    defined = values[np.isfinite(values)]
    return Entry.over_seeds(defined, digits=2) if len(defined) else Entry()


def _column(rivals: list[Placed | None], references: int, metric: str) -> list[Entry]:
    def tie(best: int, other: int) -> bool:
        a, b = rivals[best], rivals[other]
        return bool(a and b and difference(a, b, references, metric).within_noise)

    entries = [_entry(result, references, metric) for result in rivals]
    if metric != "auroc":  # each method ranks its own errors, so these are no contest
        mark_best(entries, tie, lowest=metric != "pck")
    return entries


def _notes(results: list[Placed]) -> list[Note]:
    cells = [cell for result in results for cell in result.planned]
    notes = [_COLUMNS, seeds_note(cells), *method_notes(cells), *standing_notes(cells)]
    for backbone, own in grouped(results, lambda result: result.backbone).items():
        if backbone:
            methods = ", ".join(dict.fromkeys(mention.method(result.cell.method) for result in own))
            notes.append(Note(f"{methods}: on a frozen {backbone}.", f"Frozen {backbone}.", SETTING))
    for dataset, own in grouped(
        (each for each in results if each.done), lambda each: each.cell.dataset
    ).items():
        data = own[0].data
        tested = counted(len(data.images) - data.pool, "image")
        text = f"{mention.dataset(dataset)}: {tested} scored, and references drawn from {data.pool}."
        if data.left_out:
            text += (
                f" {counted(data.left_out, 'object')} left out: not alone in an image, of a smaller class, "
                "in no part of this fold, or past the limit."
            )
        notes.append(Note(text, topic="data"))
    return notes


def _table(name: str, results: list[Placed], metric: str) -> Table:
    methods = list(dict.fromkeys(mention.label_of(result.cell) for result in results))
    headings, columns = [], []
    for dataset, own in grouped(results, lambda result: result.cell.dataset).items():
        by_method = {mention.label_of(result.cell): result for result in own}
        sizes = sorted({size for result in own for size in result.errors})
        for size in sizes or [0]:
            headings.append(f"{mention.dataset(dataset)}, {size}" if size else mention.dataset(dataset))
            columns.append(_column([by_method.get(method) for method in methods], size, metric))
    suffix, title = _TABLES[metric]
    notes = _notes(results)
    if metric == "auroc":
        notes.append(Note.in_full("– no confidence, or no miss to rank."))
    rows = rows_from_columns([[method] for method in methods], columns)
    return Table(name + suffix, title, [METHOD], headings, rows, notes=notes)


def _curve(result: Placed) -> Curve:
    sizes = sorted(result.errors)
    values = [result.over_seeds(size, "mean_error") for size in sizes]
    deviations = [own.std(ddof=1) if len(own) > 1 else 0 for own in values]
    return Curve(mention.label_of(result.cell), sizes, [own.mean() for own in values], deviations)


def exhibits(name: str, results: list[Placed]) -> Iterator[Table | Picture]:
    for metric in _TABLES if results else ():
        yield _table(name, results, metric)
    by_dataset = grouped((each for each in results if each.errors), lambda result: result.cell.dataset)
    panels = [Panel(mention.dataset(dataset), list(map(_curve, own))) for dataset, own in by_dataset.items()]
    if panels:
        draw = partial(curve_panels, panels, ("Labelled images", "Mean error (pixels)"), logarithmic="xy")
        notes = [BANDS, *_notes(results)[1:]]
        yield Picture(
            name,
            "The error of placed keypoints, by the number of labelled images",
            draw,
            notes,
            wide=len(panels) > 1,
        )

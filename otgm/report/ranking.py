"""The order of a table's rows, and marking the best of its entries."""

from collections.abc import Callable, Sequence
from typing import Any

from otgm.evaluation.intervals import tied_with_best
from otgm.helpers import grouped
from otgm.report.table import WITHIN_NOISE, Entry, Row
from otgm.stored_runs.cells import Cell

# Yardsticks, the published methods by their age, and the suite's own.
_METHOD_ORDER = (
    *("hungarian", "rrwm", "infonce", "bbgm", "ngmv2", "asar", "common", "lightglue", "common-plus", "url"),
    *("otgm", "otgm-trust", "otgm-fused", "otgm-atlas"),
    *("mean-shape", "nearest", "dlib", "otgm-place"),
    *("embed-then-cluster", "cluster-then-embed", "gwdr-random", "gwdr-pca", "gwdr-kernel-pca", "gwdr"),
)


def row_order(cell: Cell) -> tuple[int, str]:
    """The same whichever methods ran, and in whichever calls. Other methods come last, by their names."""
    built_in = cell.method in _METHOD_ORDER and not cell.own
    return _METHOD_ORDER.index(cell.method) if built_in else len(_METHOD_ORDER), cell.method


def in_table_order(results: list[Any]) -> list[Any]:
    """Data sets keep their order, and so do a method's variants and settings."""
    datasets = grouped(results, lambda result: result.cell.dataset).values()
    return [result for own in datasets for result in sorted(own, key=lambda each: row_order(each.cell))]


def mark_best(
    entries: Sequence[Entry], within_noise: Callable[[int, int], bool], lowest: bool = False
) -> None:
    """Embolden the best, ties as printed included, and mark the next while `within_noise(best, i)`."""
    sign = -1 if lowest else 1
    values = {i: sign * entry.value for i, entry in enumerate(entries) if entry.value is not None}
    if len(values) < 2:
        return
    best = max(values, key=values.__getitem__)
    for i, value in values.items():
        entries[i].best = round(value, entries[i].digits) == round(values[best], entries[i].digits)
    for i in tied_with_best(values, lambda best, other: entries[other].best or within_noise(best, other)):
        if not entries[i].best:
            entries[i].marks += WITHIN_NOISE


def rows_from_columns(labels: Sequence[Sequence[str]], columns: Sequence[Sequence[Entry]]) -> list[Row]:
    return [Row(list(names), [column[i] for column in columns]) for i, names in enumerate(labels)]

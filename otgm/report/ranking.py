"""Marking the best of a table's entries."""

from collections.abc import Callable, Sequence

from otgm.evaluation.intervals import tied_with_best
from otgm.report.table import WITHIN_NOISE, Entry, Row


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

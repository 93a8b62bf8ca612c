"""A table of results, apart from how it is written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from otgm.evaluation.intervals import LEVEL, difference
from otgm.evaluation.results import Group, Result

NOT_RUN = "not run"
PUBLISHED_HEADING = "Published, not run here"
WITHIN_NOISE, FEWER_SEEDS, NOT_REPRODUCED, SECONDARY = "†", "§", "≠", "‡"
MARKS = {
    WITHIN_NOISE: f"within noise of the best ({LEVEL:.0%} interval)",
    FEWER_SEEDS: "some of its seeds were not run",
    NOT_REPRODUCED: "not reproduced here",
}


@dataclass
class Entry:
    value: float | None = None
    deviation: float | None = None
    absent: str = "–"  # shown where there is no value
    digits: int = 1
    best: bool = False
    marks: str = ""

    @classmethod
    def over_seeds(cls, values: Sequence[float] | np.ndarray, planned: int = 0, digits: int = 1) -> Self:
        if not len(values):
            return cls(absent=NOT_RUN)
        if not np.isfinite(values).all():
            return cls(absent="undefined")
        deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
        marks = FEWER_SEEDS if len(values) < planned else ""
        return cls(float(np.mean(values)), deviation, digits=digits, marks=marks)

    def __str__(self) -> str:
        if self.value is None:
            return self.absent
        spread = "" if self.deviation is None else f" ± {self.deviation:.{self.digits}f}"
        return f"{self.value:z.{self.digits}f}{spread}"


@dataclass
class Row:
    labels: list[str]
    entries: list[Entry]


@dataclass
class Table:
    name: str  # of its files
    title: str
    label_columns: list[str]
    columns: list[str]
    rows: list[Row]
    published: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warning: str = ""
    printed: bool = True  # in the terminal, after a run

    @property
    def all_notes(self) -> list[str]:
        """What the marks in use mean, then the table's own notes, each once."""
        entries = [entry for row in self.rows + self.published for entry in row.entries]
        key = []
        if any(entry.deviation is not None for row in self.rows for entry in row.entries):
            key.append("Mean ± standard deviation over seeds.")
        if any(entry.best for entry in entries):
            key.append("Bold: the best of this run.")
        key += [
            f"{mark} {meaning}." for mark, meaning in MARKS.items() if any(mark in e.marks for e in entries)
        ]
        return [note for note in dict.fromkeys([" ".join(key), *self.notes]) if note]


def mark_best(entries: Sequence[Entry], within_noise: Callable[[int, int], bool]) -> None:
    """Embolden the highest, ties as printed included, and mark each `i` with `within_noise(best, i)`."""
    values = {i: entry.value for i, entry in enumerate(entries) if entry.value is not None}
    if len(values) < 2:
        return
    best = max(values, key=values.__getitem__)
    for i, value in values.items():
        if round(value, entries[i].digits) == round(values[best], entries[i].digits):
            entries[i].best = True
        elif within_noise(best, i):
            entries[i].marks += WITHIN_NOISE


def ranked(results: Sequence[Result | None], group: Group | None) -> list[Entry]:
    """Entries for rivals on one group of their common pairs. A result that was not planned is None."""
    entries = [
        Entry()
        if result is None
        else Entry.over_seeds(
            group.score(result.accuracy) if group and result.done else [], len(result.planned)
        )
        for result in results
    ]

    def within_noise(best: int, other: int) -> bool:
        a, b = results[best], results[other]
        assert a and b and group
        return difference(a, b, group).within_noise

    mark_best(entries, within_noise)
    return entries


def rows_from_columns(labels: Sequence[Sequence[str]], columns: Sequence[Sequence[Entry]]) -> list[Row]:
    return [Row(list(names), [column[i] for column in columns]) for i, names in enumerate(labels)]

"""A table of results, apart from how it is written. Its texts hold mentions until it is `worded`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from otgm.evaluation import mention
from otgm.evaluation.intervals import LEVEL
from otgm.evaluation.notes import Note
from otgm.helpers import grouped

NOT_RUN, STALE = "not run", "stale"
METHOD, BACKBONE = METHOD_COLUMNS = ["Method", "Backbone"]
MEAN = "Mean"  # the last column of a table by class
OWN_BACKBONE = "its own"  # of a published row whose source doesn't name it
KEY, SOURCES = "key", "sources"  # topics of notes
NAMES_HEADING = "Learn from keypoint names"
PUBLISHED_HEADING = "Published, not run here"
WITHIN_NOISE, FEWER_SEEDS, SECONDARY = "†", "§", "‡"
MARKS = {
    WITHIN_NOISE: f"within noise of the best ({LEVEL:.0%} interval)",
    FEWER_SEEDS: "some of its seeds were not run",
}
_BOLD = Note(
    "Bold: the best of its block, among equal backbones and budgets.",
    "Bold: the best of its block and setting.",
    KEY,
)
_SECONDARY_SOURCES = ("secondary:", "quoted in", "Papers with Code")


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
    block: str = ""  # the heading of the rows that it stands among
    remark: str = ""  # on its method
    sources: Sequence[str] = ()  # of a published row

    @property
    def is_secondary(self) -> bool:
        return any(source.startswith(_SECONDARY_SOURCES) for source in self.sources)


@dataclass
class Table:
    name: str  # of its files
    title: str
    label_columns: list[str]
    columns: list[str]
    rows: list[Row]
    published: list[Row] = field(default_factory=list)
    notes: Sequence[str | Note] = ()  # a plain text stays out of a paper
    warning: str = ""

    @property
    def blocks(self) -> dict[str, list[Row]]:
        """The rows by their headings: first those with none, and last the published ones."""
        own = grouped(sorted(self.rows, key=lambda row: bool(row.block)), lambda row: row.block)
        return own | grouped(self.published, lambda row: row.block or PUBLISHED_HEADING)

    @property
    def all_rows(self) -> list[Row]:
        return self.rows + self.published

    @property
    def method_column(self) -> int:
        return self.label_columns.index(METHOD)

    def shown_labels(self, row: Row) -> list[str]:
        return self._with_method(row, f" ({row.remark})").labels if row.remark else row.labels

    def _with_method(self, row: Row, suffix: str) -> Row:
        labels = list(row.labels)
        labels[self.method_column] += suffix
        return replace(row, labels=labels)

    @property
    def has_figures(self) -> bool:
        return any(entry.value is not None for row in self.rows for entry in row.entries)

    @property
    def all_notes(self) -> list[Note]:
        """What the marks in use mean, then the table's own notes."""
        entries = [entry for row in self.all_rows for entry in row.entries]
        key = []
        if any(entry.deviation is not None for row in self.rows for entry in row.entries):
            key.append(Note.in_full("Mean ± standard deviation over seeds.", KEY))
        if any(entry.best for entry in entries):
            key.append(_BOLD)
        used = "".join(entry.marks for entry in entries)
        key += [Note.in_full(f"{mark} {meaning}.", KEY) for mark, meaning in MARKS.items() if mark in used]
        if any(row.is_secondary for row in self.published):
            key.append(Note.in_full(f"{SECONDARY} From a secondary source.", KEY))
        return [*key, *map(_as_note, self.notes)]

    def worded(self, spelling: mention.Spelling = mention.as_typed) -> Self:
        def said(*texts: str) -> list[str]:
            return [mention.spelled(text, spelling) for text in texts]

        title, warning = said(self.title, self.warning)
        rows, published = (
            [replace(row, labels=said(*row.labels)) for row in own] for own in (self.rows, self.published)
        )
        notes = [_as_note(note).worded(spelling) for note in self.notes]
        return replace(
            self,
            title=title,
            columns=said(*self.columns),
            rows=rows,
            published=published,
            notes=notes,
            warning=warning,
        )

    def without_published(self) -> Self:
        return replace(
            self, published=[], notes=[each for each in self.notes if not _as_note(each).on_published]
        )

    def cited(self) -> Self:
        """With the numbers of its sources on each published row, and a note that lists them."""
        sources = list(dict.fromkeys(source for row in self.published for source in row.sources))
        published = []
        for row in self.published:
            numbers = ", ".join(
                str(number) for number, source in enumerate(sources, 1) if source in row.sources
            )
            published.append(self._with_method(row, f" ({numbers}){SECONDARY if row.is_secondary else ''}"))
        listed = " ".join(f"({number}) {source}." for number, source in enumerate(sources, 1))
        note = Note(listed and f"Sources: {listed}", topic=SOURCES)
        return replace(self, published=published, notes=[*self.notes, note])


def sources_of(figures: pd.DataFrame) -> list[str]:
    """Of a published row, from its lines of a `published*.csv`."""
    return list(dict.fromkeys(figures["source"]))


def _as_note(note: str | Note) -> Note:
    return Note(note) if isinstance(note, str) else note


def _constant_labels(table: Table) -> dict[int, str]:
    """Published rows don't count for the backbone, which their headings can name."""
    constant = {}
    for i, column in enumerate(table.label_columns):
        rows = table.rows if column == BACKBONE else table.rows + table.published
        values = {row.labels[i] for row in rows}
        if len(values) == 1:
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


class LeftOut(NamedTuple):
    """Sentences that say what the columns held which a table has lost."""

    constants: list[str]
    absences: list[str]


def condensed(table: Table) -> tuple[Table, LeftOut]:
    """Without the columns that repeat one value."""
    constant, empty = _constant_labels(table), _empty_columns(table)
    backbone = next((i for i in constant if table.label_columns[i] == BACKBONE), None)

    def narrowed(row: Row) -> Row:
        labels = [label for i, label in enumerate(row.labels) if i not in constant]
        return replace(row, labels=labels, entries=[e for i, e in enumerate(row.entries) if i not in empty])

    def headed(row: Row) -> Row:
        if backbone is None or row.labels[backbone] == OWN_BACKBONE:
            return row
        return replace(row, block=f"{PUBLISHED_HEADING} ({row.labels[backbone]})")

    constants = [
        f"{table.label_columns[i]}{' =' if len(table.label_columns[i]) == 1 else ':'} {value}."
        for i, value in constant.items()
    ]
    absences = []
    for absent in dict.fromkeys(entry.absent for entry in empty.values() if entry != Entry()):
        names = "; ".join(table.columns[i] for i, entry in empty.items() if entry.absent == absent)
        absences.append(f"{absent.capitalize()}: {names}.")
    narrow = replace(
        table,
        label_columns=[column for i, column in enumerate(table.label_columns) if i not in constant],
        columns=[column for i, column in enumerate(table.columns) if i not in empty],
        rows=list(map(narrowed, table.rows)),
        published=[narrowed(headed(row)) for row in table.published],
    )
    return narrow, LeftOut(constants, absences)

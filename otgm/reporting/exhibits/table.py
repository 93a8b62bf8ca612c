"""A table of results, apart from how it is written. Its texts hold mentions until it is `worded`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from otgm.evaluation import mention
from otgm.evaluation.intervals import LEVEL, results_tie, tied_with_best
from otgm.evaluation.notes import Note
from otgm.evaluation.pair_lists import Group
from otgm.evaluation.results import Result
from otgm.store.cells import grouped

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
    notes: Sequence[str | Note] = ()  # a plain text stays out of a paper's caption
    warning: str = ""
    printed: bool = True  # in the terminal, after a run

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

    def cited(self) -> Self:
        """With the numbers of its sources on each published row, and a note that lists them."""
        sources = list(dict.fromkeys(source for row in self.published for source in row.sources))
        published = []
        for row in self.published:
            numbers = ", ".join(
                str(number) for number, source in enumerate(sources, 1) if source in row.sources
            )
            published.append(self._with_method(row, f" ({numbers}){SECONDARY * row.is_secondary}"))
        listed = " ".join(f"({number}) {source}." for number, source in enumerate(sources, 1))
        note = Note(listed and f"Sources: {listed}", topic=SOURCES)
        return replace(self, published=published, notes=[*self.notes, note])


def _as_note(note: str | Note) -> Note:
    return Note(note) if isinstance(note, str) else note


def mark_best(entries: Sequence[Entry], within_noise: Callable[[int, int], bool]) -> None:
    """Embolden the highest, ties as printed included, and mark the next while `within_noise(best, i)`."""
    values = {i: entry.value for i, entry in enumerate(entries) if entry.value is not None}
    if len(values) < 2:
        return
    best = max(values, key=values.__getitem__)
    for i, value in values.items():
        entries[i].best = round(value, entries[i].digits) == round(values[best], entries[i].digits)
    for i in tied_with_best(values, lambda best, other: entries[other].best or within_noise(best, other)):
        entries[i].marks += WITHIN_NOISE * (not entries[i].best)


def _entry(result: Result | None, group: Group | None, metric: str | None) -> Entry:
    if result is None:
        return Entry()
    if not result.done and any(cell.stale for cell in result.planned):
        return Entry(absent=STALE)
    return Entry.over_seeds(result.scores(group, metric), len(result.planned))


def ranked(results: Sequence[Result | None], group: Group | None, metric: str | None = None) -> list[Entry]:
    """Entries for rivals on one group of their common pairs. A result that was not planned is None."""
    entries = [_entry(result, group, metric) for result in results]

    def mark(league: list[tuple[Result, Entry]], group: Group) -> None:
        rivals, own = zip(*league, strict=True)
        mark_best(own, lambda best, other: results_tie(rivals[best], rivals[other], group, metric))

    ran = [(result, entry) for result, entry in zip(results, entries, strict=True) if result and result.done]
    if group:
        for league in grouped(ran, lambda pair: pair[0].league).values():
            mark(league, group)
    return entries


def block_of(results: Iterable[Result]) -> str:
    return NAMES_HEADING * any(result.learns_from_names for result in results)


def result_rows(results: Sequence[Result], columns: Sequence[Sequence[Entry]]) -> list[Row]:
    """A row a result, labelled with its method and backbone."""
    return [
        Row(
            [mention.label_of(result.cell), result.cell.backbone],
            [column[i] for column in columns],
            block_of([result]),
        )
        for i, result in enumerate(results)
    ]


def rows_from_columns(labels: Sequence[Sequence[str]], columns: Sequence[Sequence[Entry]]) -> list[Row]:
    return [Row(list(names), [column[i] for column in columns]) for i, names in enumerate(labels)]

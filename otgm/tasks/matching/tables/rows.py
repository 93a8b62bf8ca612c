"""From matching results to a table's entries and rows."""

from collections.abc import Iterable, Sequence

from otgm.evaluation import mention
from otgm.evaluation.intervals import difference
from otgm.evaluation.pair_lists import Group
from otgm.evaluation.results import Result, summary_group
from otgm.helpers import grouped
from otgm.report.ranking import mark_best, row_order
from otgm.report.table import NAMES_HEADING, STALE, Entry, Row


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
        mark_best(
            own, lambda best, other: difference(rivals[best], rivals[other], group, metric).within_noise
        )

    ran = [(result, entry) for result, entry in zip(results, entries, strict=True) if result and result.done]
    if group:
        for league in grouped(ran, lambda pair: pair[0].league).values():
            mark(league, group)
    return entries


def block_of(results: Iterable[Result]) -> str:
    return NAMES_HEADING if any(result.learns_from_names for result in results) else ""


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


def method_rows(results: Sequence[Result], columns: Sequence[Sequence[Result]]) -> list[Row]:
    """A row a method; each column holds rivals on one data set, scored on all its pairs."""
    ordered = sorted(results, key=lambda result: row_order(result.cell))
    labels = grouped(ordered, lambda result: (mention.label_of(result.cell), result.cell.backbone))
    entries = []
    for rivals in columns:
        by_label = {(mention.label_of(result.cell), result.cell.backbone): result for result in rivals}
        entries.append(ranked([by_label.get(label) for label in labels], summary_group(rivals)))
    return [
        Row(list(names), [column[i] for column in entries], block_of(own))
        for i, (names, own) in enumerate(labels.items())
    ]

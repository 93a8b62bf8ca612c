"""The figure of a few test pairs, as some of the methods match them."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from otgm.escaping import file_name
from otgm.evaluation import mention
from otgm.evaluation.notes import Note, figure_notes, validation_warning
from otgm.evaluation.pair_lists import PairList
from otgm.evaluation.results import Result
from otgm.helpers import grouped
from otgm.report.drawn_pairs import DrawnPair, drawn_pairs
from otgm.report.pictures import Picture

_MOST_METHODS = 3
_QUANTILES = (0.1, 0.5, 0.9)
_RULE = Note.in_full(
    "The pairs lie at 10%, 50% and 90% of the ranking by these methods' accuracy. The first seed is drawn."
)


def _drawn(result: Result, pairs: PairList, pair: int) -> DrawnPair:
    frozen, cell = pairs.frozen, result.done[0]
    crops = np.load(pairs.folder / "crops.npy", mmap_mode="r")
    sources, targets = (slice(*each[pair : pair + 2]) for each in (frozen.offsets, frozen.target_offsets))
    matching, truth = (
        np.load(result.out / cell.folders["predict"] / "matching.npy")[sources],
        pairs.truth[sources],
    )
    return DrawnPair(
        f"{mention.label_of(cell)}: {(matching == truth).sum()} of {len(truth)} right",
        (crops[frozen.source[pair]], crops[frozen.target[pair]]),
        (frozen.source_points[sources], frozen.target_points[targets]),
        matching,
        truth,
    )


def matched_pairs(results: list[Result]) -> Iterator[Picture]:
    """For each data set: the user's methods or else the best ones, and the weakest for contrast."""
    ran_here = (result for result in results if result.done and not result.cell.is_borrowed)
    for dataset, rivals in grouped(ran_here, lambda result: result.cell.dataset).items():
        *leading, last = sorted(rivals, key=lambda each: (not each.cell.own, -each.accuracy.mean()))
        shown = [*leading[: _MOST_METHODS - 1], last]
        pairs = shown[0].pairs
        assert pairs
        ranking = np.argsort(-np.mean([result.accuracy[0] for result in shown], 0), kind="stable")
        chosen = [int(ranking[int(share * len(ranking))]) for share in _QUANTILES]
        yield Picture(
            f"matches-{file_name(dataset)}",
            f"Matched test pairs of {mention.dataset(dataset)}",
            partial(drawn_pairs, [[_drawn(result, pairs, pair) for pair in chosen] for result in shown]),
            [_RULE, *figure_notes(shown)],
            validation_warning(shown),
            wide=True,
        )

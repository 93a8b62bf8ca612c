"""The share of the matches made that are right."""

from otgm.evaluation.counts import Counts, Ratio

TITLE = "Precision"


def ratio(counts: Counts) -> Ratio:
    return Ratio(counts.correct, counts.predicted)

"""The share of the annotated matches that were found."""

from otgm.evaluation.counts import Counts, Ratio

TITLE = "Recall"


def ratio(counts: Counts) -> Ratio:
    return Ratio(counts.correct, counts.keypoints)

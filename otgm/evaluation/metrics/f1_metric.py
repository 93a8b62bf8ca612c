"""The harmonic mean of precision and recall."""

from otgm.evaluation.counts import Counts, Ratio

TITLE = "F1"


def ratio(counts: Counts) -> Ratio:
    return Ratio(2 * counts.correct, counts.predicted + counts.keypoints)

"""A confidence interval for the difference between two methods on the same frozen pairs.

Pairs share images, and all pairs of a run share its seed, so the units that vary independently are images
and seeds. Both are resampled by the jackknife: leave one out, with every pair that it touches, and score
again. The two margins m = t(units − 1) · standard error add as √(m_images² + m_seeds²), which holds the
level whichever of the two dominates, even with two or three seeds (Banerjee's interval).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from otgm.evaluation.results import Group, Result

LEVEL = 0.95


@dataclass(frozen=True)
class Difference:
    mean: float
    margin: float  # infinite where there are too few images to tell

    @property
    def within_noise(self) -> bool:
        return abs(self.mean) <= self.margin + 1e-9


def _margin(left_out: np.ndarray) -> float:
    """From the n values that a statistic takes with each unit left out in turn."""
    n = len(left_out)
    return float(stdtrit(n - 1, (1 + LEVEL) / 2) * np.sqrt((n - 1) * left_out.var()))


def seed_margin(values: np.ndarray) -> float:
    """The margin of a mean over seeds. One seed shows no spread, and callers say so."""
    return _margin((values.sum() - values) / (len(values) - 1)) if len(values) > 1 else 0.0


def scores_without_each_image(group: Group, values: np.ndarray) -> np.ndarray:
    """`group.score(values)` with each image left out in turn, in one pass; NaN where no pair remains."""
    weighted = group.weights * values[group.rows]
    sums, totals = np.bincount(group.classes, weighted), np.bincount(group.classes, group.weights)
    means, class_count = sums / totals, len(totals)

    two_images = np.flatnonzero(group.images[:, 0] != group.images[:, 1])
    pair = np.concatenate([np.arange(len(weighted)), two_images])
    touched = np.concatenate([group.images[:, 0], group.images[two_images, 1]])
    image_and_class, slot = np.unique(touched * class_count + group.classes[pair], return_inverse=True)
    image = np.unique(image_and_class // class_count, return_inverse=True)[1]
    category = image_and_class % class_count

    remaining = totals[category] - np.bincount(slot, group.weights[pair])
    emptied = remaining == 0
    new_means = (sums[category] - np.bincount(slot, weighted[pair])) / np.where(emptied, np.inf, remaining)
    classes_left = class_count - np.bincount(image, emptied)
    total = means.sum() + np.bincount(image, new_means - means[category])
    return total / np.where(classes_left > 0, classes_left, np.nan)


def difference(a: Result, b: Result, group: Group) -> Difference:
    """A − B on one group of pairs, in points."""
    scores_a, scores_b = group.score(a.accuracy), group.score(b.accuracy)
    if a.seeds == b.seeds:  # a seed gives both methods the same batches and the same noise
        seeds = seed_margin(scores_a - scores_b)
    else:
        seeds = np.hypot(seed_margin(scores_a), seed_margin(scores_b))
    left_out = scores_without_each_image(group, a.accuracy.mean(0) - b.accuracy.mean(0))
    images = np.inf if np.isnan(left_out).any() else _margin(left_out)
    return Difference(float(scores_a.mean() - scores_b.mean()), float(np.hypot(images, seeds)))

"""A confidence interval for the difference between two methods on the same frozen pairs.

Pairs share images, and all pairs of a run share its seed, so the units that vary independently are images
and seeds. The images' variance is the jackknife's: leave one out, with every pair that it touches, and score
again. The variances add, and Student's t takes Satterthwaite's degrees of freedom for their sum. So many
images make up for few seeds, as far as the images' variance is the larger one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from otgm.evaluation.metrics import Ratio, percent
from otgm.evaluation.pair_lists import Group
from otgm.evaluation.results import Result

LEVEL = 0.95
ONE_SEED = "One seed shows no spread, so the interval is too narrow for a claim about the method."


@dataclass(frozen=True)
class Difference:
    mean: float
    margin: float  # infinite where there are too few images to tell

    @property
    def within_noise(self) -> bool:
        return abs(self.mean) <= self.margin + 1e-9

    def columns(self) -> list[str]:
        return [f"{self.mean:+z.2f}", f"{self.mean - self.margin:+z.2f} to {self.mean + self.margin:+z.2f}"]

    def verdict(self, a: str, b: str) -> str:
        if np.isinf(self.margin):
            return "too few images to tell"
        return "within noise" if self.within_noise else f"{a if self.mean > 0 else b} is better"


class Variance(NamedTuple):
    """One source's part in the variance of a mean."""

    value: float
    freedom: int


def margin(*parts: Variance) -> float:
    total = sum(part.value for part in parts)
    if not 0 < total < np.inf:
        return total
    freedom = 1 / sum((part.value / total) ** 2 / part.freedom for part in parts)
    return float(stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(total))


def jackknife_variance(left_out: np.ndarray) -> Variance:
    """From the n values that a statistic takes with each unit left out in turn; NaN where nothing remains."""
    if len(left_out) < 2 or np.isnan(left_out).any():
        return Variance(np.inf, 1)
    return Variance(float((len(left_out) - 1) * left_out.var()), len(left_out) - 1)


def seed_variance(values: np.ndarray) -> Variance:
    """Of a mean over seeds. One seed shows no spread, and callers say so."""
    if len(values) == 1:
        return Variance(0.0, 1)
    return Variance(float(values.var(ddof=1) / len(values)), len(values) - 1)


def scores_without_each_image(group: Group, ratio: Ratio) -> np.ndarray:
    """The mean of `group.score(ratio)` with each image left out in turn; NaN where no pair remains."""
    sizes = np.bincount(group.classes)
    two_images = np.flatnonzero(group.images[:, 0] != group.images[:, 1])
    pair = np.concatenate([np.arange(len(group.rows)), two_images])
    touched = np.concatenate([group.images[:, 0], group.images[two_images, 1]])
    image_and_class, slot = np.unique(touched * len(sizes) + group.classes[pair], return_inverse=True)
    image = np.unique(image_and_class // len(sizes), return_inverse=True)[1]
    category = image_and_class % len(sizes)
    emptied = np.bincount(slot) == sizes[category]
    classes_left = len(sizes) - np.bincount(image, emptied)

    def total(*seed: np.ndarray) -> np.ndarray:
        sums = [group.class_sums(part) for part in seed]
        lost = [np.bincount(slot, part[group.rows][pair]) for part in seed]
        means, new_means = percent(*sums), percent(sums[0][category] - lost[0], sums[1][category] - lost[1])
        return means.sum() + np.bincount(image, np.where(emptied, 0, new_means) - means[category])

    return np.mean(list(map(total, *ratio)), 0) / np.where(classes_left > 0, classes_left, np.nan)


def margin_of(result: Result, group: Group, metric: str | None = None) -> float:
    """Of one method's own score, in points."""
    images = jackknife_variance(scores_without_each_image(group, result.ratio(metric)))
    return margin(images, seed_variance(result.scores(group, metric)))


def seed_difference(a: np.ndarray, b: np.ndarray, paired: bool, *others: Variance) -> Difference:
    """Of two means over seeds. `others` are the further sources of its variance."""
    seeds = [seed_variance(a - b)] if paired else [seed_variance(a), seed_variance(b)]
    if not paired and len(a) == len(b) == 2 and np.ptp(a) and np.ptp(b):
        seeds = [Variance(seeds[0].value + seeds[1].value, 2)]  # pooled, or t could be 12.7 and any gap a tie
    return Difference(float(a.mean() - b.mean()), margin(*seeds, *others))


def difference(a: Result, b: Result, group: Group, metric: str | None = None) -> Difference:
    """A − B on one group of pairs, in points.

    Forms of one method start from the same weights, so their seeds are paired. Two methods' seeds hardly go
    together, and pairing them would only halve the degrees of freedom.
    """
    paired = a.cell.method == b.cell.method and a.seeds == b.seeds
    left_a, left_b = (scores_without_each_image(group, result.ratio(metric)) for result in (a, b))
    images = jackknife_variance(left_a - left_b)
    return seed_difference(a.scores(group, metric), b.scores(group, metric), paired, images)


def tied_with_best(values: dict[int, float], tie: Callable[[int, int], bool]) -> list[int]:
    """The rivals from the second down, until one is clearly worse than the best.

    Below that one, a rival could tie only by being erratic, and its mark would rank it above a better one.
    """
    best, *others = sorted(values, key=lambda rival: -values[rival])
    return list(takewhile(lambda other: tie(best, other), others))

"""A confidence interval for the difference between two methods on the same frozen pairs.

Pairs share images, and all pairs of a run share its seed, so the units that vary independently are images
and seeds. Both are resampled by the jackknife: leave one out, with every pair that it touches, and score
again. The two margins m = t(units − 1) · standard error add as √(m_images² + m_seeds²), which holds the
level whichever of the two dominates, even with two or three seeds (Banerjee's interval).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import takewhile

import numpy as np
from scipy import stats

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


@cache
def _student(freedom: int) -> float:
    return float(stats.t.ppf((1 + LEVEL) / 2, freedom))


def jackknife_margin(left_out: np.ndarray) -> float:
    """From the n values that a statistic takes with each unit left out in turn."""
    n = len(left_out)
    return _student(n - 1) * float(np.sqrt((n - 1) * left_out.var()))


def seed_margin(values: np.ndarray) -> float:
    """The margin of a mean over seeds. One seed shows no spread, and callers say so."""
    return _student(len(values) - 1) * float(stats.sem(values)) if len(values) > 1 else 0.0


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


def _image_margin(left_out: np.ndarray) -> float:
    return np.inf if np.isnan(left_out).any() else jackknife_margin(left_out)


def margin_of(result: Result, group: Group, metric: str | None = None) -> float:
    """Of one method's own score, in points."""
    images = _image_margin(scores_without_each_image(group, result.ratio(metric)))
    return float(np.hypot(images, seed_margin(result.scores(group, metric))))


def _images_margin(a: Result, b: Result, group: Group, metric: str | None) -> float:
    left_a, left_b = (scores_without_each_image(group, result.ratio(metric)) for result in (a, b))
    return _image_margin(left_a - left_b)


def seed_difference(a: np.ndarray, b: np.ndarray, paired: bool) -> Difference:
    """Of two means over seeds. Equal seeds are paired, since they give the same batches and noise."""
    margin = seed_margin(a - b) if paired else np.hypot(seed_margin(a), seed_margin(b))
    return Difference(float(a.mean() - b.mean()), float(margin))


def difference(a: Result, b: Result, group: Group, metric: str | None = None) -> Difference:
    """A − B on one group of pairs, in points."""
    seeds = seed_difference(a.scores(group, metric), b.scores(group, metric), a.seeds == b.seeds)
    return Difference(seeds.mean, float(np.hypot(_images_margin(a, b, group, metric), seeds.margin)))


def scores_tie(a: np.ndarray, b: np.ndarray, paired: bool = False, images_margin: float = 0.0) -> bool:
    """Whether two methods' scores over seeds earn a table's mark of a tie.

    With two seeds t is 12.7, and the interval of `difference` holds zero across gaps that nobody would call a
    tie. There the two methods' spreads are pooled, as in Student's two-sample test, which makes t 4.3.
    """
    if min(len(a), len(b)) == 2:
        freedom = len(a) + len(b) - 2
        variance = (len(a) * a.var() + len(b) * b.var()) / freedom
        seeds = _student(freedom) * np.sqrt(variance * (1 / len(a) + 1 / len(b)))
    else:
        seeds = seed_difference(a, b, paired).margin
    return Difference(a.mean() - b.mean(), np.hypot(images_margin, seeds)).within_noise


def results_tie(a: Result, b: Result, group: Group, metric: str | None = None) -> bool:
    scores_a, scores_b = a.scores(group, metric), b.scores(group, metric)
    return scores_tie(scores_a, scores_b, a.seeds == b.seeds, _images_margin(a, b, group, metric))


def tied_with_best(values: dict[int, float], tie: Callable[[int, int], bool]) -> list[int]:
    """The rivals from the second down, until one is clearly worse than the best.

    Below that one, a rival could tie only by being erratic, and its mark would rank it above a better one.
    """
    best, *others = sorted(values, key=lambda rival: -values[rival])
    return list(takewhile(lambda other: tie(best, other), others))

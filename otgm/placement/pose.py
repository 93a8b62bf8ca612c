"""How the object lies in an image, and whether it needs a second look: closer, and set upright."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from otgm.placement.views import MOST_CELLS, View

TURNING = 0.3  # radians: references that differ more than this, typically, show an object that turns
SMALL = 12.0  # cells across, below which an object gains from a closer look
MARGIN = 0.3  # around the object in the second look, as a share of its length
CLOSE_CELLS = 20  # along the side of a square of the second look's area
STEADY_SIZE = 0.2  # a size that varies by less than this share is posture, and not distance
LEAST_LENGTH = 3.0  # cells, for an object of one keypoint


def _similarity(shape: np.ndarray, points: np.ndarray) -> tuple[complex, complex]:
    """The centre and factor for which centre + factor · shape is nearest to `points`."""
    both = np.isfinite(shape) & np.isfinite(points)
    if not both.any():
        return complex(np.nanmean(points)), 1
    ours, theirs = shape[both] - shape[both].mean(), points[both] - points[both].mean()
    agreement, size = np.vdot(ours, theirs), np.linalg.norm(ours)
    factor = agreement / abs(agreement) * np.linalg.norm(theirs) / size if abs(agreement) > 1e-6 else 1
    return complex(points[both].mean() - factor * shape[both].mean()), complex(factor)


def _aligned(shape: np.ndarray, points: np.ndarray) -> np.ndarray:
    poses = [_similarity(shape, own) for own in points]
    return np.array([(own - centre) / factor for own, (centre, factor) in zip(points, poses, strict=True)])


def mean_points(points: np.ndarray) -> np.ndarray:
    """Over the references that have each keypoint; NaN if none does."""
    count = np.isfinite(points).sum(0)
    return np.where(count > 0, np.nansum(points, 0) / count.clip(1), np.nan)


@dataclass(frozen=True)
class Poses:
    """Lengths are in the cells of an image's whole view, so that its resolution doesn't count."""

    shape: np.ndarray  # (keypoints,): the mean of the aligned references, lying along x, around 0
    size_weight: float  # how far the second look follows the object's size, from 0 to 1
    looks_twice: bool
    cell: float  # of the second look
    columns: int
    rows: int

    @classmethod
    def fit(cls, points: np.ndarray) -> Self:
        """`points` is (references, keypoints), in the cells of each one's whole view."""
        shape = points[np.isfinite(points).sum(1).argmax()]
        for _ in range(3):
            shape = mean_points(_aligned(shape, points))
        factors = np.array([_similarity(shape, own)[1] for own in points])
        turns, sizes = factors / np.abs(factors), np.log(np.abs(factors))
        turning = np.sqrt(np.mean(np.angle(turns / (turns.mean() or 1)) ** 2)) > TURNING

        shape = (shape - np.nanmean(shape)) * np.exp(
            sizes.mean() - 0.5j * np.angle(np.nansum((shape - np.nanmean(shape)) ** 2))
        )
        aligned = _aligned(shape, points)
        low, high = (
            complex(np.nanquantile(aligned.real, share), np.nanquantile(aligned.imag, share))
            for share in (0.01, 0.99)
        )
        length = max((high - low).real, LEAST_LENGTH)
        width, height = length * (1 + 2 * MARGIN), (high - low).imag + 2 * MARGIN * length
        side = math.sqrt(width * height)
        cell = max(min(side / CLOSE_CELLS, 1), side / MOST_CELLS)
        return cls(
            shape - (low + high) / 2,
            float(sizes.var() / (sizes.var() + STEADY_SIZE**2)),
            bool(turning or length < SMALL),
            cell,
            math.ceil(width / cell),
            math.ceil(height / cell),
        )

    def close_view(self, whole: View, points: np.ndarray) -> View:
        """The upright view of the object whose keypoints are at `points`, in pixels."""
        centre, factor = _similarity(self.shape, points / whole.step)
        step = whole.step * self.cell * factor / abs(factor) ** (1 - self.size_weight)
        return View(centre * whole.step, step, self.columns, self.rows)

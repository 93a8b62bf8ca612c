"""From a cell to a pixel: each keypoint's offset, regressed from the edges around a guess of it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from otgm.placement.views import Sampler, as_complex, as_pairs

PATCH = 24  # samples along a patch's side
DIRECTIONS, GRID = 8, 4
SAMPLES = 300  # displaced patches of each keypoint, over all references
TURN_JITTER, SIZE_JITTER = 0.25, 0.07
SHARPNESS, RIDGE = 0.2, 0.5


class Level(NamedTuple):
    span: float  # of a patch, in cells
    displacement: float  # the deviation of the errors that it learns to undo, in cells


LEVELS = (Level(3, 0.35), Level(2, 0.15))
_STARTS = np.array([0, 1, 1j, -1, -1j])


class Refined(NamedTuple):
    points: np.ndarray  # the mean of the ends, in pixels
    scatter: np.ndarray  # of the ends, in pixels
    strangeness: np.ndarray  # how unlike the references' the surroundings are


def _pooling(reach: float) -> Tensor:
    """(GRID, PATCH): overlapping means over the middle `reach` of a side, fading towards its ends."""
    samples = (torch.arange(PATCH) + 0.5) / PATCH * 2 - 1
    centres = (torch.arange(GRID)[:, None] + 0.5) / GRID * 2 - 1
    weights = torch.exp(-(((samples - centres * reach) * GRID / reach) ** 2) / 2)
    return weights / weights.sum(1, keepdim=True) * torch.exp(-((centres / 0.6) ** 2) / 2)


def describe(sampler: Sampler, centres: np.ndarray, steps: np.ndarray) -> Tensor:
    """(n, channels): a patch's edges by direction, and its colours, pooled on a coarse and a fine grid."""
    patches = sampler.patches(centres, steps, PATCH, PATCH)
    down, across = torch.gradient(patches.mean(1, keepdim=True), dim=(2, 3))
    strength = (across**2 + down**2 + 1e-12).sqrt()
    angles = torch.arange(DIRECTIONS)[:, None, None] * (2 * math.pi / DIRECTIONS)
    edges = (across * angles.cos() + down * angles.sin()).clamp(min=0) ** 3 / strength**2
    edges = (edges / (strength.mean((2, 3), keepdim=True) + 0.0025) + 1e-3).sqrt()
    colours = patches - patches.mean((2, 3), keepdim=True)
    colours = colours / (math.sqrt(3) * (colours.std((1, 2, 3), keepdim=True) + 0.02))
    channels = torch.cat([edges, colours], 1)
    pooled = [(pool @ channels @ pool.T).flatten(1) for pool in map(_pooling, (1, 0.4))]
    return torch.cat([functional.normalize(each, dim=1) for each in pooled], 1)


class Samples(NamedTuple):
    """Displaced patches around one reference's keypoints."""

    descriptions: Tensor  # (keypoints, samples, channels)
    offsets: Tensor  # (keypoints, samples, 2): the way back, in samples of the patch; NaN without a label
    fold: int


def draw_samples(
    sampler: Sampler,
    points: np.ndarray,
    cell: complex,
    level: Level,
    count: int,
    random: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    """The descriptions and offsets of `count` patches for each keypoint."""
    shape = len(points), count
    shifts = as_complex(random.normal(size=(*shape, 2))) * level.displacement * abs(cell)
    jitter = np.exp(SIZE_JITTER * random.normal(size=shape) + 1j * TURN_JITTER * random.normal(size=shape))
    steps = cell * level.span / PATCH * jitter
    centres = np.nan_to_num(points)[:, None] - shifts
    descriptions = [describe(sampler, *own) for own in zip(centres, steps, strict=True)]
    offsets = np.where(np.isfinite(points)[:, None, None], as_pairs(shifts / steps), np.nan)
    return torch.stack(descriptions).half(), torch.tensor(offsets, dtype=torch.float32)


@dataclass(frozen=True)
class Zoom:
    """Kernel ridge regression for each keypoint: offset = Σ_s exp(−γ ‖d − d_s‖² / v) α_s."""

    descriptions: Tensor  # d_s, (keypoints, samples, channels)
    variance: Tensor  # v, (keypoints, 1, 1)
    weights: Tensor  # α, (keypoints, samples, 2); 0 for a sample that is not in use

    def refine(self, sampler: Sampler, points: np.ndarray, cell: complex, level: Level) -> Refined:
        """Two steps from each of several starts around the points."""
        step, used = cell * level.span / PATCH, self.weights.any(-1)
        tries = points[:, None] + cell * level.displacement * _STARTS
        for _ in range(2):
            seen = describe(sampler, tries.ravel(), np.full(tries.size, step)).unflatten(0, tries.shape)
            distances = torch.cdist(seen, self.descriptions) ** 2 / self.variance
            offsets = torch.exp(-SHARPNESS * distances) @ self.weights
            tries = tries + step * as_complex(offsets.double().numpy())
        strangeness = torch.where(used[:, None], distances, 4).amin(2).mean(1).numpy()
        return Refined(tries.mean(1), tries.std(1), strangeness)


def fit_zooms(samples: list[Samples], folds: int) -> list[Zoom]:
    """One without each of the folds, and last one of all samples."""
    descriptions = torch.cat([each.descriptions for each in samples], 1).float()
    offsets = torch.cat([each.offsets for each in samples], 1)
    owners = torch.cat([torch.full(each.offsets.shape[1:2], each.fold) for each in samples])
    labelled = offsets[..., 0].isfinite()
    distances = torch.cdist(descriptions, descriptions) ** 2
    both = labelled[:, :, None] & labelled[:, None]
    variance = (distances * both).sum((1, 2), keepdim=True) / (2 * both.sum((1, 2), keepdim=True) + 1) + 1e-6
    kernel = torch.exp(-SHARPNESS * distances / variance)
    zooms = []
    for fold in range(folds + 1):
        used = (labelled & (owners != fold) if fold < folds else labelled)[..., None]
        system = kernel * used * used.mT + RIDGE * torch.eye(len(owners))
        weights = torch.cholesky_solve(offsets.nan_to_num() * used, torch.linalg.cholesky(system))
        zooms.append(Zoom(descriptions, variance, weights * used))
    return zooms

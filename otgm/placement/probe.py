"""From a view's features to a heat map for each keypoint, and its peaks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

SPREAD = 0.8  # cells: the deviation of a keypoint's heat
MOST_ANCHORS = 1024
ANCHOR_HEAT = 0.3  # the least that makes a cell an anchor
SHARPNESS = 4.0  # of the kernel
RIDGE = 0.02  # times the mean of the Gram matrix's diagonal
PEAKS = 8


class Example(NamedTuple):
    """A view of a labelled image."""

    features: Tensor  # (rows, columns, channels)
    points: np.ndarray  # (keypoints,), in cells
    fold: int


class Peaks(NamedTuple):
    places: np.ndarray  # (keypoints, PEAKS), in cells, the highest first
    heat: np.ndarray
    share: np.ndarray  # of the whole map's squared heat, that lies in the peak's 3×3 cells


@dataclass(frozen=True)
class Probe:
    """heat = φ(f) W, where φ(f) = [u, exp(γ (A u − 1)), 1], and u is the cell's centred unit feature.

    The anchors A are the references' cells at their keypoints. Their kernel tells look-alike parts apart,
    which a linear probe of u confuses.
    """

    mean: Tensor  # (channels,)
    anchors: Tensor  # (anchors, channels)
    weights: Tensor  # (channels + anchors + 1, keypoints)

    def peaks(self, features: Tensor) -> Peaks:
        heat = _lifted(features, self.mean, self.anchors) @ self.weights
        return peaks_of(heat.T.reshape(-1, *features.shape[:2]))


def _unit(features: Tensor, mean: Tensor) -> Tensor:
    return functional.normalize(features.flatten(0, -2).float() - mean, dim=1)


def _lifted(features: Tensor, mean: Tensor, anchors: Tensor) -> Tensor:
    unit = _unit(features, mean)
    return torch.cat([unit, torch.exp(SHARPNESS * (unit @ anchors.T - 1)), torch.ones(len(unit), 1)], 1)


def _wanted_heat(example: Example) -> Tensor:
    """(cells, keypoints). A keypoint without a label is hidden, and has no heat anywhere."""
    rows, columns = example.features.shape[:2]
    cells = (np.arange(columns) + 0.5) + 1j * (np.arange(rows)[:, None] + 0.5)
    distances = np.abs(cells.reshape(-1, 1) - example.points)
    return torch.tensor(np.nan_to_num(np.exp(-((distances / SPREAD) ** 2) / 2)), dtype=torch.float32)


def _anchors(examples: Sequence[Example], heats: list[Tensor], mean: Tensor) -> tuple[Tensor, Tensor]:
    """The hottest cells' unit features, and the fold of each."""
    hottest = [heat.amax(1) for heat in heats]
    ranked = torch.cat(hottest).sort(descending=True).values
    least = max(float(ranked[:MOST_ANCHORS][-1]), ANCHOR_HEAT)
    anchors, folds = [], []
    for example, heat in zip(examples, hottest, strict=True):
        anchors.append(_unit(example.features.flatten(0, 1)[heat >= least], mean))
        folds += [example.fold] * len(anchors[-1])
    return torch.cat(anchors).half().float(), torch.tensor(folds)  # as exact as a saved model keeps them


def fit_probes(examples: Sequence[Example], folds: int) -> list[Probe]:
    """A probe without each of the folds, and last one of all examples. Ridge regression, in closed form."""
    mean = torch.stack([example.features.float().mean((0, 1)) for example in examples]).mean(0)
    heats = list(map(_wanted_heat, examples))
    anchors, anchor_folds = _anchors(examples, heats, mean)
    size = len(mean) + len(anchors) + 1
    grams, moments = torch.zeros(folds + 1, size, size), torch.zeros(folds + 1, size, heats[0].shape[1])
    for example, heat in zip(examples, heats, strict=True):
        lifted = _lifted(example.features, mean, anchors)
        grams[example.fold].addmm_(lifted.T, lifted)
        moments[example.fold].addmm_(lifted.T, heat)
    all_grams, all_moments = grams.sum(0), moments.sum(0)

    probes = []
    for fold in range(folds + 1):
        gram, moment, kept = all_grams.clone(), all_moments.clone(), torch.ones(size, dtype=torch.bool)
        if fold < folds:
            gram -= grams[fold]
            moment -= moments[fold]
            kept[len(mean) : -1] = anchor_folds != fold
        gram = gram[kept][:, kept].double()
        gram.diagonal().add_(RIDGE * gram.diagonal()[:-1].mean() + 1e-3)
        weights = torch.zeros_like(moment)
        weights[kept] = torch.cholesky_solve(moment[kept].double(), torch.linalg.cholesky(gram)).float()
        probes.append(Probe(mean, anchors, weights))
    return probes


def peaks_of(heat: Tensor) -> Peaks:
    """The highest local maxima of (keypoints, rows, columns), each at the centre of its 3×3 cells' heat."""
    count, _, columns = heat.shape
    is_peak = heat >= functional.max_pool2d(heat, 3, stride=1, padding=1)
    height, cell = torch.where(is_peak, heat, heat - 1).flatten(1).topk(PEAKS)
    row, column = cell // columns, cell % columns
    down, across = torch.cartesian_prod(torch.arange(-1, 2), torch.arange(-1, 2)).T
    padded = functional.pad(heat, (1, 1, 1, 1))
    around = padded[
        torch.arange(count)[:, None, None], row[..., None] + 1 + down, column[..., None] + 1 + across
    ]
    shares = functional.normalize(around.clamp(min=0) ** 2 + 1e-12, p=1, dim=-1)
    x, y = column + 0.5 + (shares * across).sum(-1), row + 0.5 + (shares * down).sum(-1)
    share = (around.clamp(min=0) ** 2).sum(-1) / ((heat.clamp(min=0) ** 2).sum((1, 2))[:, None] + 1e-9)
    return Peaks(
        x.double().numpy() + 1j * y.double().numpy(), height.double().numpy(), share.double().numpy()
    )

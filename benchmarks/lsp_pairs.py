"""Real problems: pairs of LSP's training poses, described by the DINOv2 maps that a run has cached."""

import functools
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.planted import planted_matchings
from otgm.data.batches import cached_maps
from otgm.data.prepared import TrainingSet
from otgm.nn.encoder import sample_maps
from otgm.transport import cosine_cost

JOINTS = 14
NO_LSP = "OTGM_RESULTS (default: results) holds no run with LSP's dinov2-small features"


@dataclass(frozen=True)
class Poses:
    features: Tensor  # (B,14,d)
    points: Tensor  # (B,14,2) in the crop's 256-pixel frame

    @property
    def structure(self) -> Tensor:
        """(B,14,14): the distances between the joints, over their mean."""
        distances = (self.points[:, :, None] - self.points[:, None]).norm(dim=3)
        return distances / distances.mean((1, 2), keepdim=True)


@dataclass(frozen=True)
class PosePairs:
    source: Poses
    target: Poses
    truth: np.ndarray  # (B,14): each source joint's place among the targets

    @property
    def costs(self) -> tuple[Tensor, Tensor, Tensor]:
        """C, Cx and Cy."""
        nodes = cosine_cost(self.source.features, self.target.features)
        return nodes, self.source.structure, self.target.structure


@functools.cache
def _poses() -> Poses | None:
    """The training poses that show every joint, with the joints in the order of their labels."""
    results = Path(os.environ.get("OTGM_RESULTS") or Path(__file__).parents[1] / "results")
    for record in sorted(results.glob("**/runs/features/lsp.dinov2-small.*/run.json")):
        for crops in sorted(record.parents[2].glob("prepare/lsp.*/crops.npy")):
            training = TrainingSet.load(crops.with_name("train.npz"))
            whole = np.flatnonzero(np.diff(training.offsets) == JOINTS)
            rows = training.offsets[whole, None] + np.arange(JOINTS)
            points = torch.tensor(
                training.points[np.take_along_axis(rows, training.labels[rows].argsort(1), 1)]
            )
            maps = replace(cached_maps(record.parent), rows=torch.as_tensor(training.objects[whole]).long())
            owner = torch.arange(len(whole)).repeat_interleave(JOINTS)
            return Poses(sample_maps(maps, points.flatten(0, 1), owner).unflatten(0, (-1, JOINTS)), points)
    return None


def lsp_pairs(count: int) -> PosePairs | None:
    """Random pairs of different poses, the target's joints shuffled. None if no run has LSP's features."""
    if (poses := _poses()) is None:
        return None
    rng = np.random.default_rng(0)
    source, target = np.transpose([rng.choice(len(poses.points), 2, replace=False) for _ in range(count)])
    truth = planted_matchings(rng, count, JOINTS)
    shuffled = target[:, None], truth.argsort(1)
    return PosePairs(
        Poses(poses.features[source], poses.points[source]),
        Poses(poses.features[shuffled], poses.points[shuffled]),
        truth,
    )

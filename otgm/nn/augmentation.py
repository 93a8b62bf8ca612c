"""Changes to a training batch that need no new feature maps."""

import math

import torch
from torch import Tensor

from otgm.api import PairBatch
from otgm.host import on_host
from otgm.nn.frame import FRAME
from otgm.nn.graphs import move_points

TURN, ZOOM, SHIFT = math.radians(15), 0.1, 12.0  # at most; the zoom is a logarithm, the shift in pixels


def with_new_outliers(batch: PairBatch, outlier: Tensor) -> PairBatch:
    """The nodes that `outlier` (N + M,) marks go to new random places, so that they can't be memorised."""
    if not on_host(outlier).any():
        return batch
    sides = batch.source, batch.target
    return PairBatch(
        *(
            move_points(graphs, graphs.points.where(~marked[:, None], FRAME * torch.rand_like(graphs.points)))
            for graphs, marked in zip(sides, outlier.split([len(side.points) for side in sides]), strict=True)
        )
    )


def warped(points: Tensor, owner: Tensor, mirrored: Tensor) -> Tensor:
    """(N, 2) points of the graphs `owner`, each turned, stretched, shifted and, if `mirrored`, flipped."""

    def uniform(*shape: int) -> Tensor:
        return 2 * torch.rand(len(mirrored), *shape, device=points.device) - 1

    angle = TURN * uniform()
    linear = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    linear = linear * (ZOOM * (uniform(1, 1) + uniform(2, 1))).exp()
    linear[:, :, 0] *= 1 - 2 * mirrored[:, None]
    return (linear[owner] @ (points - FRAME / 2)[..., None])[..., 0] + (SHIFT * uniform(2))[owner] + FRAME / 2

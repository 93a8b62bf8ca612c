"""The encoder that all methods share: backbone features at the keypoints, refined by a SplineCNN."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from otgm.api import FeatureMaps, Images, PairBatch
from otgm.nn.denoiser import Denoiser, decoy_points
from otgm.nn.frame import FRAME
from otgm.nn.products import Linear
from otgm.nn.spline import SplineBasis, SplineConv


def sample_maps(maps: FeatureMaps, points: Tensor, owner: Tensor) -> Tensor:
    """(N, channels): the levels interpolated bilinearly at (N, 2) points of the images `owner`, concatenated.

    Borders are replicated. Only the four cells around a point are read, so the maps may stay on disk.
    """
    sampled, images = [], maps.rows.to(points.device)[owner]
    for level in maps.levels:
        side = level.shape[1]
        cell = (points * (side / FRAME) - 0.5).clamp(0, side - 1)
        corner = cell.detach().floor().clamp(max=side - 2)
        right, down = (cell - corner).unbind(1)
        weights = torch.stack(
            [(1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down], 1
        )
        column, row = corner.long().unbind(1)
        first = ((images * side + row) * side + column).to(level.device)
        cells = (first[:, None] + first.new_tensor([0, 1, side, side + 1])).flatten()
        values = level.flatten(0, 2).index_select(0, cells).to(points).unflatten(0, (-1, 4))
        sampled.append(torch.bmm(weights[:, None], values).squeeze(1))
    return torch.cat(sampled, 1)


@dataclass(frozen=True)
class Reading:
    """A batch before any new layer has seen it. Both sides are joined, the source's nodes first."""

    features: Tensor  # (N + M, channels)
    pooled: Tensor  # (B, 2 × pooled channels)
    edges: Tensor  # (2, E)
    basis: SplineBasis
    source_nodes: int
    decoys: Tensor | None = None  # like `features`, at displaced points, for the denoiser


@dataclass(frozen=True)
class Encoding:
    source: Tensor  # (N, width)
    target: Tensor  # (M, width)
    pooled: Tensor  # (B, 2 × pooled channels): both images' global features, of unit length together
    penalty: Tensor  # the denoiser's term, to add to the loss; 0 without one
    gates: Tensor | None = None  # (E,) the denoiser's weight of each edge, the source's first; 0 removes it
    belief: Tensor | None = None  # (N + M,) the denoiser's belief in each node


class Encoder(nn.Module):
    """h = x + 0.1·Spline₂(ReLU(Spline₁(x))), where x is the sampled feature after dropout and a linear map.

    `backbone` is given only if it is fine-tuned. As in the papers, such a backbone needs no linear map when
    it has the right width already.
    """

    def __init__(
        self,
        channels: int,
        pooled_channels: int,
        width: int,
        dropout: float,
        backbone: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.channels = channels
        self.width = width
        self.pooled_width = 2 * pooled_channels
        self.dropout = dropout
        self.backbone = backbone
        self.project = (
            nn.Identity() if backbone is not None and channels == width else Linear(channels, width)
        )
        self.first = SplineConv(width, width)
        self.second = SplineConv(width, width)
        self.denoiser: Denoiser | None = None

    def add_denoiser(self) -> None:
        """The method must add `Encoding.penalty` to its loss."""
        self.denoiser = Denoiser(self.channels)

    def maps(self, images: Images) -> FeatureMaps:
        if isinstance(images, FeatureMaps):
            return images
        assert self.backbone is not None
        return self.backbone(images)

    def read(self, batch: PairBatch, layout: Tensor | None = None) -> Reading:
        """`layout` (N + M, 2) gives the nodes other places in the graph than those at which they are read."""
        features, pooled, decoys = [], [], []
        for graphs in (batch.source, batch.target):
            maps = self.maps(graphs.images)
            features.append(sample_maps(maps, graphs.points, graphs.owner))
            pooled.append(maps.pooled[maps.rows].to(graphs.points))
            if self.training and self.denoiser is not None:
                decoys.append(sample_maps(maps, decoy_points(graphs.points), graphs.owner))
        source_nodes = len(batch.source.points)
        points = torch.cat([batch.source.points, batch.target.points]) if layout is None else layout
        edges = torch.cat([batch.source.edges, batch.target.edges + source_nodes], 1)
        pseudo = (0.5 + (points[edges[0]] - points[edges[1]]) / (2 * FRAME)).clamp(0, 1)
        basis = SplineBasis(edges, pseudo, len(points))
        both = functional.normalize(torch.cat(pooled, 1))
        return Reading(
            torch.cat(features), both, edges, basis, source_nodes, torch.cat(decoys) if decoys else None
        )

    def refine(self, reading: Reading, clean: bool = False, signs: Tensor | None = None) -> Encoding:
        """The new layers. The `clean` view has no dropout and keeps every edge.

        `signs` (N + M, width) multiply x.
        """
        features = reading.features
        if self.training and self.dropout and not clean:
            # Twice as fast as torch's dropout on a CPU, where that draws its mask one number at a time.
            features = features * torch.rand_like(features).ge_(self.dropout).div_(1 - self.dropout)
        nodes = self.project(features) if signs is None else self.project(features) * signs
        gates, belief, penalty = None, None, nodes.new_zeros(())
        if self.denoiser is not None and not clean:
            belief, penalty = self.denoiser(reading.features, reading.decoys)
            gates = self.denoiser.gates(belief, reading.edges)
        hidden = self.first(nodes, reading.basis, gates).relu()
        nodes = nodes.add(self.second(hidden, reading.basis, gates), alpha=0.1)
        source, target = nodes[: reading.source_nodes], nodes[reading.source_nodes :]
        return Encoding(source, target, reading.pooled, penalty, gates, belief)

    def forward(self, batch: PairBatch) -> Encoding:
        return self.refine(self.read(batch))

"""Reweighted random walks (Cho, Lee and Lee, ECCV 2010), on untrained features and the edges' geometry."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from otgm.api import Graphs, Matcher, PairBatch
from otgm.nn.affinity import edge_ends, matching_matrix, sum_along_edges
from otgm.nn.contrastive import similarities, untrained_embeddings
from otgm.nn.encoder import Encoder
from otgm.transport import hungarian, log_sinkhorn


@dataclass(frozen=True)
class Options:
    node_scale: float = 0.25  # a node affinity falls by a factor of e over this much cosine
    edge_scale: float = 40.0  # an edge affinity does so when the edges' offsets differ by this many pixels
    edge_weight: float = 0.006
    jump: float = 0.2  # α: the reweighted jump's share of a step
    inflation: float = 30.0  # β
    iterations: int = 50
    sinkhorn_iterations: int = 10

    def __post_init__(self) -> None:
        if min(self.node_scale, self.edge_scale, self.iterations, self.sinkhorn_iterations) <= 0:
            raise ValueError("the scales and the iteration counts must be positive")
        if self.edge_weight < 0 or not 0 <= self.jump <= 1:
            raise ValueError("edge_weight must not be negative, and jump must lie between 0 and 1")


def reweighted_walk(times_affinity: Callable[[Tensor], Tensor], batch: PairBatch, options: Options) -> Tensor:
    """x (B, n, m) of sum 1, from uniform: y = Kx/‖Kx‖₁, then x ∝ (1 − α)·y + α·Sinkhorn(exp(β·y/max y)).

    Every iteration is run, so that no pair's answer depends on when the others settle.
    """
    masks = batch.source.mask, batch.target.mask
    walk = _sum_to_one(batch.mask.to(batch.source.points.dtype))
    for _ in range(options.iterations):
        walk = _sum_to_one(times_affinity(walk))
        inflated = options.inflation * walk / walk.amax((1, 2), keepdim=True)
        jump = log_sinkhorn(inflated, *masks, options.sinkhorn_iterations).exp()
        walk = _sum_to_one(walk.lerp(jump, options.jump))
    return walk


def _sum_to_one(values: Tensor) -> Tensor:
    return values / values.sum((1, 2), keepdim=True)


def _offsets(graphs: Graphs) -> Tensor:
    return graphs.padded_edges(graphs.points[graphs.edges[0]] - graphs.points[graphs.edges[1]])


class RRWM(Matcher):
    encoder: Encoder
    options: Options
    learns = False

    def embed(self, batch: PairBatch) -> tuple[Tensor, Tensor]:
        return untrained_embeddings(self.encoder, batch)

    def affinity(self, batch: PairBatch) -> Callable[[Tensor], Tensor]:
        """x ↦ Kx for (B, n, m) arrays. K, with nodes on its diagonal and edges elsewhere, is never formed."""
        nodes = ((similarities(batch, *self.embed(batch)) - 1) / self.options.node_scale).exp()
        gaps = torch.cdist(
            _offsets(batch.source), _offsets(batch.target), compute_mode="donot_use_mm_for_euclid_dist"
        )
        edges = self.options.edge_weight * (-((gaps / self.options.edge_scale) ** 2)).exp()
        ends = edge_ends(batch.source), edge_ends(batch.target)
        return lambda values: nodes * values + sum_along_edges(values, edges, *ends)

    def solve(self, batch: PairBatch, times_affinity: Callable[[Tensor], Tensor]) -> Tensor:
        return hungarian(
            reweighted_walk(times_affinity, batch, self.options), batch.source.mask, batch.target.mask
        )

    def predict(self, batch: PairBatch) -> Tensor:
        return self.solve(batch, self.affinity(batch))

    def scores(self, batch: PairBatch) -> Tensor:
        """For each match made, its share (KX)_ik of the objective. Other matches are ruled out."""
        times_affinity = self.affinity(batch)
        found = matching_matrix(self.solve(batch, times_affinity), batch)
        return times_affinity(found).masked_fill(found == 0, -torch.inf)

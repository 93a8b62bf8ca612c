"""The association graph, whose nodes are the candidate matches, and NGMv2's network on it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from otgm.api import Matcher, PairBatch
from otgm.nn.affinity import GatedAffinity, edge_ends, sum_along_edges
from otgm.nn.association_cpu import CHANNELS, SumAlongEdges
from otgm.nn.encoder import Encoder
from otgm.transport import hungarian, log_sinkhorn

DENSE_ENTRIES = 10_000_000  # a GPU never forms a larger association graph, and keeps none of its messages


def _mlp(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, CHANNELS), nn.ReLU(), nn.Linear(CHANNELS, CHANNELS), nn.ReLU())


def association_edges(batch: PairBatch) -> tuple[Tensor, ...]:
    """Two (B, e·f) arrays: i·m + k and j·m + l for all edges i→j and k→l. Padding points at node 0."""
    source, target = batch.source.edge_lists.clamp(min=0), batch.target.edge_lists.clamp(min=0)
    source = source * batch.target.mask.shape[1]
    return tuple((source[:, :, None, end] + target[:, None, :, end]).flatten(1) for end in (0, 1))


class AssociationGraph:
    """A node for each candidate match (i, k), joined to (j, l) if i→j and k→l have positive affinity."""

    def __init__(self, batch: PairBatch, node_affinity: Tensor, edge_affinity: Tensor) -> None:
        self.ends = edge_ends(batch.source), edge_ends(batch.target)
        self.edges = batch.source.edge_lists, batch.target.edge_lists
        self.loops, self.weights = node_affinity.relu(), edge_affinity.relu()
        neighbours = self.ends[0][0].mT @ self.weights.detach().sign() @ self.ends[1][0]
        self.degree = (neighbours + self.loops.detach().sign()).clamp(min=1)
        pairs, rows, columns = node_affinity.shape
        self.matrix = None
        self.compiled = node_affinity.is_cpu and node_affinity.dtype == torch.float32
        if not self.compiled and pairs * (rows * columns) ** 2 <= DENSE_ENTRIES:
            start, end = association_edges(batch)
            matrix = self.weights.new_zeros(pairs, (rows * columns) ** 2)
            matrix.scatter_add_(1, start * rows * columns + end, self.weights.flatten(1))
            self.matrix = matrix.unflatten(1, (rows * columns, -1))

    def average(self, values: Tensor) -> Tensor:
        """(B, n, m, CHANNELS): the affinity-weighted mean over each node's neighbours, itself included."""
        if self.compiled:
            total = SumAlongEdges.apply(values, self.weights, *self.edges)
        elif self.matrix is not None:
            total = (self.matrix @ values.flatten(1, 2)).view_as(values)
        else:
            channels = [
                checkpoint(sum_along_edges, part, self.weights, *self.ends, use_reentrant=False)
                for part in values.unbind(3)
            ]
            total = torch.stack(channels, 3)
        return (total + self.loops[..., None] * values) / self.degree[..., None]


class AssociationMatcher(Matcher):
    """NGMv2's network: gated affinities, three graph layers, and Sinkhorn at `options.temperature`."""

    encoder: Encoder

    def __init__(self, encoder: Encoder, options: Any) -> None:
        super().__init__(encoder, options)
        self.affinity = GatedAffinity(encoder)
        widths = (1, CHANNELS + 1, CHANNELS + 1)
        self.neighbours = nn.ModuleList(map(_mlp, widths))
        self.selves = nn.ModuleList(map(_mlp, widths))
        self.readouts = nn.ModuleList(nn.Linear(CHANNELS, 1) for _ in widths)
        self.classifier = nn.Linear(CHANNELS + 1, 1)

    def soft_matching(self, batch: PairBatch) -> Tensor:
        """(B, n, m), doubly stochastic. Each layer also passes on its own Sinkhorn estimate."""

        def normalised(scores: Tensor) -> Tensor:
            logits = scores.squeeze(-1) / self.options.temperature
            return log_sinkhorn(logits, batch.source.mask, batch.target.mask, 20).exp()

        encoding = self.encoder(batch)
        node_affinity = self.affinity.nodes(batch, encoding)
        graph = AssociationGraph(batch, node_affinity, self.affinity.edges(batch, encoding))
        state = node_affinity[..., None]
        for neighbours, own, readout in zip(self.neighbours, self.selves, self.readouts, strict=True):
            state = graph.average(neighbours(state)) + own(state)
            state = torch.cat([state, normalised(readout(state))[..., None]], -1)
        return normalised(self.classifier(state))

    def scores(self, batch: PairBatch) -> Tensor:
        return self.soft_matching(batch)

    def predict(self, batch: PairBatch) -> Tensor:
        return hungarian(self.soft_matching(batch), batch.source.mask, batch.target.mask)


def summed_cross_entropy(batch: PairBatch, soft: Tensor, truth: Tensor) -> Tensor:
    """Σ BCE(S, Y) over the real entries of two (B, n, m) arrays."""
    return functional.binary_cross_entropy(soft.clamp(0, 1), truth, batch.mask.to(soft), reduction="sum")

"""ASAR (Ren et al., CVPR 2022): NGMv2, trained on attacked inputs, with the appearance-aware regulariser.

A frozen backbone has no gradient for the pixels, so it attacks the keypoints only.
"""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from otgm.api import Graphs, Matcher, PairBatch, Targets
from otgm.nn.affinity import GatedAffinity, edge_ends
from otgm.nn.encoder import Encoder
from otgm.nn.graphs import move_points
from otgm.transport import hungarian, log_sinkhorn

CHANNELS = 16
DENSE_ENTRIES = 10_000_000  # a larger association graph is never formed, and its messages are not kept


@dataclass(frozen=True)
class Options:
    regulariser: float = 1.5
    point_bound: float = 8.0  # pixels
    pixel_bound: float = 0.031372549  # 8/255
    warmup: float = 0.3125  # 5 of 16 epochs, in which one step attacks the keypoints alone
    attack: Literal["pixels", "both"] = "pixels"  # afterwards: configuration 1, or configurations 2 and 3
    attack_steps: int = 1
    temperature: float = 0.05


def _mlp(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, CHANNELS), nn.ReLU(), nn.Linear(CHANNELS, CHANNELS), nn.ReLU())


class AssociationGraph:
    """A node for each candidate match (i, k), joined to (j, l) if i→j and k→l have positive affinity."""

    def __init__(self, batch: PairBatch, node_affinity: Tensor, edge_affinity: Tensor) -> None:
        self.source_start, self.source_end = edge_ends(batch.source)
        self.target_start, self.target_end = edge_ends(batch.target)
        self.loops, self.weights = node_affinity.relu(), edge_affinity.relu()
        neighbours = self.source_start.mT @ self.weights.detach().sign() @ self.target_start
        self.degree = (neighbours + self.loops.detach().sign()).clamp(min=1)
        pairs, rows, columns = node_affinity.shape
        self.matrix = None
        if pairs * (rows * columns) ** 2 <= DENSE_ENTRIES:
            source, target = batch.source.edge_lists.clamp(min=0), batch.target.edge_lists.clamp(min=0)
            start, end = (source[:, :, None] * columns + target[:, None]).flatten(1, 2).unbind(2)
            matrix = self.weights.new_zeros(pairs, (rows * columns) ** 2)
            matrix.scatter_add_(1, start * rows * columns + end, self.weights.flatten(1))
            self.matrix = matrix.unflatten(1, (rows * columns, -1))

    def _sum_along_edges(self, channel: Tensor) -> Tensor:
        messages = self.source_end @ channel @ self.target_end.mT * self.weights
        return self.source_start.mT @ messages @ self.target_start

    def average(self, values: Tensor) -> Tensor:
        """(B, n, m, c): the affinity-weighted mean over each node's neighbours, itself included."""
        if self.matrix is not None:
            total = (self.matrix @ values.flatten(1, 2)).view_as(values)
        else:
            channels = [
                checkpoint(self._sum_along_edges, part, use_reentrant=False) for part in values.unbind(3)
            ]
            total = torch.stack(channels, 3)
        return (total + self.loops[..., None] * values) / self.degree[..., None]


class Asar(Matcher):
    encoder: Encoder
    options: Options

    def __init__(self, encoder: Encoder, options: Options) -> None:
        super().__init__(encoder, options)
        self.affinity = GatedAffinity(encoder)
        widths = (1, CHANNELS + 1, CHANNELS + 1)
        self.neighbours = nn.ModuleList(map(_mlp, widths))
        self.selves = nn.ModuleList(map(_mlp, widths))
        self.readouts = nn.ModuleList(nn.Linear(CHANNELS, 1) for _ in widths)
        self.classifier = nn.Linear(CHANNELS + 1, 1)

    def soft_matching(self, batch: PairBatch) -> Tensor:
        """NGMv2: (B, n, m), doubly stochastic. Each layer also passes on its own Sinkhorn estimate."""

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

    def objective(self, batch: PairBatch, truth: Tensor) -> Tensor:
        """[Σ BCE(S, Y) − regulariser·Σ_wrong rows (S_i,true − S_i,predicted)] / Σ n."""
        soft = self.soft_matching(batch)
        present = batch.source.mask[:, :, None] & batch.target.mask[:, None]
        entropy = functional.binary_cross_entropy(soft[present].clamp(0, 1), truth[present], reduction="sum")
        predicted = hungarian(soft.detach(), batch.source.mask, batch.target.mask).clamp(min=0)
        gaps = (soft * truth).sum(2) - soft.gather(2, predicted[..., None]).squeeze(2)  # 0 in the right rows
        return (entropy - self.options.regulariser * gaps[batch.source.mask].sum()) / truth.sum()

    def attacked(self, batch: PairBatch, truth: Tensor, progress: float) -> PairBatch:
        """Projected signed-gradient ascent from a random start, on both sides."""
        late = progress > self.options.warmup
        pixels = late and self.encoder.backbone is not None
        bounds = {"images": self.options.pixel_bound} if pixels else {}
        if not pixels or self.options.attack == "both":
            bounds["points"] = self.options.point_bound
        steps = self.options.attack_steps if late else 1
        sides = (batch.source, batch.target)
        shifts = [
            {
                part: torch.empty_like(getattr(side, part)).uniform_(-bound, bound)
                for part, bound in bounds.items()
            }
            for side in sides
        ]
        leaves = [(shift.requires_grad_(), bounds[part]) for side in shifts for part, shift in side.items()]
        for _ in range(steps):
            objective = self.objective(PairBatch(*map(_shifted, sides, shifts)), truth)
            gradients = torch.autograd.grad(objective, [shift for shift, _ in leaves])
            for (shift, bound), gradient in zip(leaves, gradients, strict=True):
                shift.data.add_(gradient.sign(), alpha=bound / steps).clamp_(-bound, bound)
        with torch.no_grad():
            return PairBatch(*map(_shifted, sides, shifts))

    def loss(self, batch: PairBatch, targets: Targets) -> Tensor:
        truth = targets.matrix(batch)
        self.requires_grad_(False)  # the attack needs gradients for the inputs only
        attacked = self.attacked(batch, truth, targets.progress)
        self.requires_grad_(True)
        return self.objective(attacked, truth)

    def scores(self, batch: PairBatch) -> Tensor:
        return self.soft_matching(batch)

    def predict(self, batch: PairBatch) -> Tensor:
        return hungarian(self.soft_matching(batch), batch.source.mask, batch.target.mask)


def _shifted(graphs: Graphs, shifts: dict[str, Tensor]) -> Graphs:
    if isinstance(graphs.images, Tensor) and "images" in shifts:
        graphs = replace(graphs, images=graphs.images + shifts["images"])
    return move_points(graphs, graphs.points + shifts["points"]) if "points" in shifts else graphs

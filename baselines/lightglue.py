"""LightGlue's architecture (Lindenberger et al., ICCV 2023), trained here on the shared encoder."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from otgm.api import Matcher, PairBatch, Targets
from otgm.errors import OtgmError
from otgm.nn.encoder import Encoder
from otgm.nn.frame import FRAME
from otgm.transport import hungarian

Sides = list[Tensor]  # for the source and the target


@dataclass(frozen=True)
class Options:
    layers: int = 2  # each attends within the graphs, then across them; the paper has 9
    heads: int = 4

    def __post_init__(self) -> None:
        if self.layers < 1 or self.heads < 1:
            raise ValueError("layers and heads must be at least 1")


def rotated(vectors: Tensor, angles: Tensor) -> Tensor:
    """(..., 2c) vectors, each pair of channels turned by its entry of the (..., c) angles."""
    x, y = vectors.unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([x * cos - y * sin, x * sin + y * cos], -1).flatten(-2)


def _log_softmax(similarity: Tensor, mask: Tensor) -> Tensor:
    """Over the last axis, whose real places `mask` (B, m) marks."""
    padding = ~mask.view(len(mask), *[1] * (similarity.ndim - 2), -1)
    return similarity.masked_fill(padding, torch.finfo(similarity.dtype).min).log_softmax(-1)


class Attention(nn.Module):
    """x ← x + MLP([x; message]), with `parts` projections of x to make the message from."""

    def __init__(self, width: int, heads: int, parts: int) -> None:
        super().__init__()
        self.shape = (parts, heads, -1)
        self.project = nn.Linear(width, parts * width)
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(2 * width, 2 * width), nn.LayerNorm(2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def projections(self, nodes: Tensor) -> Tensor:
        """(parts, B, heads, n, c)."""
        return self.project(nodes).unflatten(2, self.shape).permute(2, 0, 3, 1, 4)

    def updated(self, nodes: Tensor, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        message = _log_softmax(queries @ keys.mT / keys.shape[3] ** 0.5, mask).exp() @ values
        return nodes + self.mlp(torch.cat([nodes, self.merge(message.transpose(1, 2).flatten(2))], 2))


class Layer(nn.Module):
    """Both graphs share the weights. Across graphs there are no positions, and the keys are the queries."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.within, self.across = Attention(width, heads, 3), Attention(width, heads, 2)

    def forward(self, sides: Sides, angles: Sides, masks: Sides) -> Sides:
        refined = []
        for nodes, angle, mask in zip(sides, angles, masks, strict=True):
            parts = self.within.projections(nodes)
            queries, keys = rotated(parts[:2], angle[:, None])
            refined.append(self.within.updated(nodes, queries, keys, parts[2], mask))
        keys, values = zip(*map(self.across.projections, refined), strict=True)
        return [
            self.across.updated(refined[own], keys[own], keys[other], values[other], masks[other])
            for own, other in ((0, 1), (1, 0))
        ]


class Assignment(nn.Module):
    """P_ij = σ_i σ_j · rowsoftmax(S)_ij · colsoftmax(S)_ij; S_ij = Wx_i·Wx_j/√d, σ = sigmoid(w·x + b)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project, self.matchability = nn.Linear(width, width), nn.Linear(width, 1)

    def forward(self, sides: Sides, masks: Sides) -> tuple[Tensor, Sides]:
        """log P (B, n, m), and each side's log (1 − σ)."""
        source, target = map(self.project, sides)
        similarity = source @ target.mT / source.shape[2] ** 0.5
        logits = [self.matchability(nodes) for nodes in sides]
        forward = _log_softmax(similarity, masks[1]) + functional.logsigmoid(logits[0])
        backward = _log_softmax(similarity.mT, masks[0]) + functional.logsigmoid(logits[1])
        return forward + backward.mT, [functional.logsigmoid(-side).squeeze(2) for side in logits]


def assignment_loss(log_matches: Tensor, log_singles: Sides, truth: Tensor, masks: Sides) -> Tensor:
    """½ mean of −log P over the true matches + ½ mean of −log (1 − σ) over both sides' single nodes."""
    singles = [
        side[mask & ~truth.any(axis)] for side, mask, axis in zip(log_singles, masks, (2, 1), strict=True)
    ]
    means = [part.sum() / max(1, len(part)) for part in (log_matches[truth], torch.cat(singles))]
    return -(means[0] + means[1]) / 2


class LightGlue(Matcher):
    encoder: Encoder
    options: Options
    trains_on_unmatched = True

    def __init__(self, encoder: Encoder, options: Options) -> None:
        super().__init__(encoder, options)
        width, heads = encoder.width, options.heads
        if width % (2 * heads):
            raise OtgmError(f"lightglue needs a width divisible by twice its {heads} heads, not {width}.")
        self.frequencies = nn.Linear(2, width // heads // 2, bias=False)
        nn.init.normal_(self.frequencies.weight)
        self.layers = nn.ModuleList(Layer(width, heads) for _ in range(options.layers))
        self.assignments = nn.ModuleList(Assignment(width) for _ in range(options.layers))

    def states(self, batch: PairBatch) -> list[Sides]:
        """Both sides' padded nodes after each layer."""
        encoding, pair = self.encoder(batch), (batch.source, batch.target)
        angles = [graphs.padded(self.frequencies(2 * graphs.points / FRAME - 1)) for graphs in pair]
        states = [[batch.source.padded(encoding.source), batch.target.padded(encoding.target)]]
        for layer in self.layers:
            states.append(layer(states[-1], angles, _masks(batch)))
        return states[1:]

    def loss(self, batch: PairBatch, targets: Targets) -> Tensor:
        """Every layer is supervised, through an assignment head of its own."""
        truth, masks = targets.matrix(batch).bool(), _masks(batch)
        losses = []
        for assignment, sides in zip(self.assignments, self.states(batch), strict=True):
            log_matches, log_singles = assignment(sides, masks)
            losses.append(assignment_loss(log_matches, log_singles, truth, masks))
        return torch.stack(losses).mean()

    def scores(self, batch: PairBatch) -> Tensor:
        log_matches, _ = self.assignments[-1](self.states(batch)[-1], _masks(batch))
        return log_matches.exp()

    def predict(self, batch: PairBatch) -> Tensor:
        return hungarian(self.scores(batch), *_masks(batch))


def _masks(batch: PairBatch) -> Sides:
    return [batch.source.mask, batch.target.mask]

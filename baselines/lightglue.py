"""LightGlue's architecture (Lindenberger et al., ICCV 2023), trained here on the shared encoder."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from otgm.api import Matcher, PairBatch, Targets
from otgm.errors import OtgmError
from otgm.nn.encoder import Encoder
from otgm.nn.frame import FRAME
from otgm.nn.graphs import both_sides
from otgm.ragged import Ragged
from otgm.transport import hungarian

Sides = list[Tensor]  # for the source and the target


@dataclass(frozen=True)
class Options:
    layers: int = 2  # each attends within the graphs, then across them; the paper has 9
    heads: int = 4

    def __post_init__(self) -> None:
        if self.layers < 1 or self.heads < 1:
            raise ValueError("layers and heads must be at least 1")


def _log_softmax(similarity: Tensor, mask: Tensor) -> Tensor:
    """Of (B, n, m) over the last axis, whose real places `mask` (B, m) marks."""
    return similarity.masked_fill(~mask[:, None], torch.finfo(similarity.dtype).min).log_softmax(2)


def _other_side(values: Tensor) -> Tensor:
    """(2B, ...) values, with each pair's two graphs exchanged."""
    return values.roll(len(values) // 2, 0)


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

    def projections(self, nodes: Tensor) -> tuple[Tensor, ...]:
        """`parts` arrays (N + M, heads, c)."""
        return self.project(nodes).unflatten(1, self.shape).unbind(1)

    def updated(self, nodes: Tensor, graphs: Ragged, parts: list[Tensor], mask: Tensor) -> Tensor:
        """`parts` are the queries, keys and values, each (2B, n, heads, c), and `mask` is the keys'."""
        queries, keys, values = (part.transpose(1, 2) for part in parts)
        message = functional.scaled_dot_product_attention(queries, keys, values, mask[:, None, None])
        message = graphs.unpadded(message.transpose(1, 2)).flatten(1)
        return nodes + self.mlp(torch.cat([nodes, self.merge(message)], 1))


class Layer(nn.Module):
    """Both graphs share the weights. Across graphs there are no positions, and the keys are the queries."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.within, self.across = Attention(width, heads, 3), Attention(width, heads, 2)

    def forward(self, nodes: Tensor, turns: Tensor, graphs: Ragged) -> Tensor:
        """(N + M, width) nodes. The complex `turns` (N + M, 1, c/2) rotate each pair of a head's channels."""
        queries, keys, values = self.within.projections(nodes)
        queries, keys = (
            torch.view_as_real(torch.view_as_complex(part.unflatten(2, (-1, 2))) * turns).flatten(2)
            for part in (queries, keys)
        )
        nodes = self.within.updated(
            nodes, graphs, [*map(graphs.padded, (queries, keys, values))], graphs.mask
        )
        keys, values = map(graphs.padded, self.across.projections(nodes))
        parts = [keys, _other_side(keys), _other_side(values)]
        return self.across.updated(nodes, graphs, parts, _other_side(graphs.mask))


class Assignment(nn.Module):
    """P_ij = σ_i σ_j · rowsoftmax(S)_ij · colsoftmax(S)_ij; S_ij = Wx_i·Wx_j/√d, σ = sigmoid(w·x + b)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project, self.matchability = nn.Linear(width, width), nn.Linear(width, 1)

    def forward(self, nodes: Tensor, batch: PairBatch) -> tuple[Tensor, Sides]:
        """log P (B, n, m), and each side's log (1 − σ), for (N + M, width) nodes."""
        source, target = _sides(self.project(nodes), batch)
        similarity = source @ target.mT / source.shape[2] ** 0.5
        logits, masks = _sides(self.matchability(nodes), batch), _masks(batch)
        forward = _log_softmax(similarity, masks[1]) + functional.logsigmoid(logits[0])
        backward = _log_softmax(similarity.mT, masks[0]) + functional.logsigmoid(logits[1])
        return forward + backward.mT, [functional.logsigmoid(-side).squeeze(2) for side in logits]


def assignment_loss(log_matches: Tensor, log_singles: Sides, truth: Tensor, masks: Sides) -> Tensor:
    """½ mean of −log P over the true matches + ½ mean of −log (1 − σ) over both sides' single nodes."""
    single = torch.cat([mask & ~truth.any(axis) for mask, axis in zip(masks, (2, 1), strict=True)], 1)
    return -(_mean(log_matches, truth) + _mean(torch.cat(log_singles, 1), single)) / 2


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return values.where(counted, 0).sum() / counted.sum().clamp(min=1)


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

    def states(self, batch: PairBatch) -> list[Tensor]:
        """The (N + M, width) nodes of both sides after each layer."""
        encoding, graphs = self.encoder(batch), both_sides(batch)
        angles = self.frequencies(2 * torch.cat([batch.source.points, batch.target.points]) / FRAME - 1)
        turns = torch.complex(angles.cos(), angles.sin())[:, None]
        states = [torch.cat([encoding.source, encoding.target])]
        for layer in self.layers:
            states.append(layer(states[-1], turns, graphs))
        return states[1:]

    def loss(self, batch: PairBatch, targets: Targets) -> Tensor:
        """Every layer is supervised, through an assignment head of its own."""
        truth, masks = targets.matrix(batch).bool(), _masks(batch)
        losses = []
        for assignment, nodes in zip(self.assignments, self.states(batch), strict=True):
            log_matches, log_singles = assignment(nodes, batch)
            losses.append(assignment_loss(log_matches, log_singles, truth, masks))
        return torch.stack(losses).mean()

    def scores(self, batch: PairBatch) -> Tensor:
        log_matches, _ = self.assignments[-1](self.states(batch)[-1], batch)
        return log_matches.exp()

    def predict(self, batch: PairBatch) -> Tensor:
        return hungarian(self.scores(batch), *_masks(batch))


def _masks(batch: PairBatch) -> Sides:
    return [batch.source.mask, batch.target.mask]


def _sides(values: Tensor, batch: PairBatch) -> Sides:
    """(N + M, ...) values as (B, n, ...) and (B, m, ...)."""
    source, target = values.split([len(batch.source.points), len(batch.target.points)])
    return [batch.source.padded(source), batch.target.padded(target)]

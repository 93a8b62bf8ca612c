"""What the contrastive methods share: the projection head, the losses, and decoding by cosine similarity."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from otgm.api import Matcher, PairBatch
from otgm.nn.encoder import Encoder, Encoding
from otgm.nn.products import Linear
from otgm.transport import hungarian

EMBEDDING_WIDTH = 256


def normalised_mlp(width: int, out_width: int) -> nn.Sequential:
    """Two linear layers, each followed by a batch norm."""
    return nn.Sequential(
        Linear(width, width),
        nn.BatchNorm1d(width),
        nn.ReLU(),
        Linear(width, out_width),
        nn.BatchNorm1d(out_width),
    )


class ResidualMLP(nn.Module):
    """BatchNorm(x) + MLP(x). The MLP starts at 0, so training starts from the backbone's similarities."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(width, affine=False)
        self.mlp = normalised_mlp(width, width)
        nn.init.zeros_(self.mlp.get_parameter("4.weight"))  # the last batch norm's

    def forward(self, nodes: Tensor) -> Tensor:
        return self.norm(nodes) + self.mlp(nodes)


class ProjectionHead(nn.Module):
    """COMMON's head, its final ReLU included, or a `residual` one; and the learned scale s of the logits."""

    def __init__(self, width: int, residual: bool = False) -> None:
        super().__init__()
        self.layers = (
            ResidualMLP(width) if residual else normalised_mlp(width, EMBEDDING_WIDTH).append(nn.ReLU())
        )
        self.log_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))

    @property
    def scale(self) -> Tensor:
        return self.log_scale.exp()

    def limit_scale(self) -> None:
        self.log_scale.data.clamp_(0, math.log(100))

    def forward(self, encoding: Encoding) -> tuple[Tensor, Tensor]:
        """Unit embeddings of the source and the target nodes; each side is its own batch."""
        return functional.normalize(self.layers(encoding.source)), functional.normalize(
            self.layers(encoding.target)
        )


def contrastive_loss(
    logits: Tensor, soft_logits: Tensor | None = None, softness: float = 0.0, weights: Tensor | None = None
) -> Tensor:
    """Cross-entropy of (N, N) `logits`, with the annotated matches on the diagonal, over rows and columns.

    The target is (1 − softness)·I + softness·softmax(soft_logits). `weights` (N,) weigh the mean.
    """
    losses = logits.new_zeros(len(logits))
    for axis in (0, 1):
        log_chance = logits.log_softmax(axis)
        losses = losses - (1 - softness) * log_chance.diagonal()
        if soft_logits is not None:
            losses = losses - softness * (soft_logits.softmax(axis) * log_chance).sum(axis)
    if weights is None:
        return losses.mean() / 2
    return (weights * losses).sum() / (2 * weights.sum().clamp(min=1e-8))


def consistency_loss(source: Tensor, target: Tensor, teacher_cosines: Tensor) -> Tensor:
    """(1/N) Σ_ij w_i w_j [(PPᵀ − RRᵀ)² + (PRᵀ − RPᵀ)²]_ij for aligned (N, d) embeddings P and R.

    w is the teacher's confidence in each correspondence, rescaled to [0, 1].
    """
    matched = teacher_cosines.diagonal()
    confidence = sum(matched / teacher_cosines.sum(axis).clamp(min=1e-12) for axis in (0, 1))
    lowest, highest = torch.aminmax(torch.as_tensor(confidence))
    weights = (confidence - lowest) / (highest - lowest).clamp(min=1e-12)
    across = source @ target.T
    errors = (source @ source.T - target @ target.T).square() + (across - across.T).square()
    return weights @ errors @ weights / len(source)


def follow(teacher: nn.Module, student: nn.Module, momentum: float) -> None:
    """One step of the teacher's parameters, which are a moving average of the student's."""
    for average, parameter in zip(teacher.parameters(), student.parameters(), strict=True):
        average.lerp_(parameter, 1 - momentum)


def untrained_embeddings(encoder: Encoder, batch: PairBatch) -> tuple[Tensor, Tensor]:
    """The backbone's features at the source and the target nodes, of unit length."""
    reading = encoder.read(batch)
    features = functional.normalize(reading.features)
    return features[: reading.source_nodes], features[reading.source_nodes :]


def similarities(batch: PairBatch, source: Tensor, target: Tensor) -> Tensor:
    """(B, n, m) inner products of each pair's (N, d) source and (M, d) target nodes."""
    return batch.source.padded(source) @ batch.target.padded(target).mT


class ContrastiveMatcher(Matcher):
    """Encoder, head, and the Hungarian algorithm on cosine similarity. Subclasses give the loss."""

    encoder: Encoder

    def __init__(self, encoder: Encoder, options: Any, residual_head: bool = False) -> None:
        super().__init__(encoder, options)
        self.head = ProjectionHead(encoder.width, residual_head)

    def embed(self, batch: PairBatch) -> tuple[Tensor, Tensor]:
        return self.head(self.encoder(batch))

    def predict(self, batch: PairBatch) -> Tensor:
        return hungarian(similarities(batch, *self.embed(batch)), batch.source.mask, batch.target.mask)

    def scores(self, batch: PairBatch) -> Tensor:
        return similarities(batch, *self.embed(batch))

    def after_step(self) -> None:
        self.head.limit_scale()

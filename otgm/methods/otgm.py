"""OTGM, reconstructed from the paper's appendix. docs/methods.md says which parts are inferred."""

from dataclasses import dataclass

import torch
from torch import Tensor

from otgm.api import PairBatch, Targets
from otgm.nn.contrastive import ContrastiveMatcher, contrastive_loss, similarities
from otgm.nn.encoder import Encoder, Encoding
from otgm.transport import Transport, cosine_cost, fused_gromov_wasserstein, hungarian


@dataclass(frozen=True)
class Options:
    beta: float = 0.3  # the share of the target that self-distillation gives
    warmup: float = 0.3  # the share of the steps over which it rises from 0
    denoiser: bool = True
    transport_weight: float = 0.1
    node_weight: float = 0.5  # λ: 1 is Wasserstein alone, 0 Gromov-Wasserstein alone
    shared_plan: bool = True
    epsilon: float = 0.5
    decode_with_plan: bool = False  # our addition: the paper decodes the similarities

    def __post_init__(self) -> None:
        if not (0 <= self.beta <= 1 and 0 <= self.node_weight <= 1):
            raise ValueError("beta and node_weight must lie between 0 and 1")
        if self.warmup <= 0 or self.epsilon <= 0:
            raise ValueError("warmup and epsilon must be positive")


class OTGM(ContrastiveMatcher):
    """Loss = L_c + transport_weight·D + the denoiser's penalty.

    L_c trains a noisy view (dropout, gated edges) against the labels, softened by β toward the same network's
    clean view. D is the fused Gromov-Wasserstein distance between the two graphs of each pair.
    """

    options: Options

    def __init__(self, encoder: Encoder, options: Options) -> None:
        super().__init__(encoder, options)
        if options.denoiser:
            encoder.add_denoiser()

    def loss(self, batch: PairBatch, targets: Targets) -> Tensor:
        reading = self.encoder.read(batch)
        softness = self.options.beta * min(1.0, targets.progress / self.options.warmup)
        soft_logits = None
        if softness:
            with torch.no_grad():
                source, target = self.head(self.encoder.refine(reading, clean=True))
                soft_logits = self.head.scale * source @ target[targets.partner].T
        encoding = self.encoder.refine(reading)
        source, target = self.head(encoding)
        logits = self.head.scale * source @ target[targets.partner].T
        loss = contrastive_loss(logits, soft_logits, softness, self.weights(targets)) + encoding.penalty
        if self.options.transport_weight:
            loss = (
                loss
                + self.options.transport_weight
                * self.transport(batch, encoding, source, target).distance.mean()
            )
        return loss

    def predict(self, batch: PairBatch) -> Tensor:
        if not self.options.decode_with_plan:
            return super().predict(batch)
        encoding = self.encoder(batch)
        source, target = self.head(encoding)
        plan = self.transport(batch, encoding, source, target).plan
        # The similarities break ties: a single keypoint's plan is uniform, whatever the costs.
        scores = plan.clamp(min=1e-30).log() + 0.01 * similarities(batch, source, target)
        return hungarian(scores, batch.source.mask, batch.target.mask)

    def weights(self, targets: Targets) -> Tensor | None:
        """(N,) weights of the annotated correspondences; None counts all alike."""
        return None

    def transport(self, batch: PairBatch, encoding: Encoding, source: Tensor, target: Tensor) -> Transport:
        """Algorithm 1: costs across graphs come from the head, costs within a graph from before it."""
        source_nodes, target_nodes = (
            batch.source.padded(encoding.source),
            batch.target.padded(encoding.target),
        )
        return fused_gromov_wasserstein(
            cosine_cost(batch.source.padded(source), batch.target.padded(target)),
            cosine_cost(source_nodes, source_nodes),
            cosine_cost(target_nodes, target_nodes),
            batch.source.mask,
            batch.target.mask,
            node_weight=self.options.node_weight,
            shared_plan=self.options.shared_plan,
            epsilon=self.options.epsilon,
        )

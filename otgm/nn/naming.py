"""What the methods that learn keypoint names share: the head, the loss, and matching through an atlas."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from otgm.api import Annotations, Graphs, Matcher, PairBatch, Targets
from otgm.nn.atlas import Atlases, annotated_features
from otgm.nn.augmentation import warped, with_new_outliers
from otgm.nn.encoder import Encoder, Encoding
from otgm.nn.frame import FRAME
from otgm.transport import hungarian

FEATURE_LENGTH = 3.0  # of the centred backbone features, on average
ODD_SHARE = 0.25  # of the encoder's channels, which change sign in a mirror
LAYERS, HEADS = 1, 4
EARLY_WEIGHT = 0.3  # of the loss of each plan but the last
CLASS_WEIGHT = 0.1
LEAST_CHANCE = 1e-4  # added before a logarithm, so that one wrong certainty can't rule a match out
LOG_FLOOR = -1e4


@dataclass(frozen=True)
class NamingOptions:
    augment: bool = True
    smoothing: float = 0.0  # the share of a node's target that is spread over all slots

    def __post_init__(self) -> None:
        if not 0 <= self.smoothing < 1:
            raise ValueError("smoothing must be at least 0 and below 1")


@dataclass(frozen=True)
class Nodes:
    """The G = 2B graphs of a batch, the sources first, padded to n nodes."""

    mask: Tensor  # (G, n)
    points: Tensor  # (G, n, 2)
    features: Tensor  # (G, n, channels): the backbone's, centred
    embeddings: Tensor  # (G, n, width): the head's, of unit length
    encoding: Encoding


def _padded(values: Tensor, mask: Tensor) -> Tensor:
    return values.new_zeros(*mask.shape, *values.shape[1:]).index_put((mask,), values)


def across(batch: PairBatch, values: Tensor) -> Tensor:
    """(B, n, m) inner products of each pair's source and target nodes, for `values` padded as `Nodes`."""
    source, target = values.chunk(2)
    return source[:, : batch.source.mask.shape[1]] @ target[:, : batch.target.mask.shape[1]].mT


def agreement(batch: PairBatch, chances: Tensor) -> Tensor:
    """(B, n, m): 2 log Σ_k √(T_ik T_jk), which is 0 for two nodes that are sure of the same slot."""
    return 2 * (across(batch, chances.sqrt()) + LEAST_CHANCE).log()


class NamingHead(nn.Module):
    """An MLP of each node, plus one of its place, then self-attention within each graph."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.node = nn.Sequential(
            nn.Linear(width, width),
            nn.BatchNorm1d(width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.BatchNorm1d(width),
        )
        self.place = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, width))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, math.gcd(width, HEADS), width, 0.0, batch_first=True, norm_first=True
            )
            for _ in range(LAYERS)
        )

    def forward(self, nodes: Tensor, points: Tensor, mask: Tensor) -> Tensor:
        """(N, width) nodes at (N, 2) points, as (G, n, width) unit embeddings."""
        embeddings = _padded(self.node(nodes) + self.place(points * 2 / FRAME - 1), mask)
        for layer in self.layers:
            embeddings = layer(embeddings, src_key_padding_mask=~mask)
        return functional.normalize(embeddings, dim=2)


class NamingMatcher(Matcher):
    """Assigns each graph's nodes to the slots of its class's atlas, or to a bin, and matches through them.

    Node i's score for slot k is s·cos(h_i, u_k), and for the bin s·b. `plans` turns scores into chances.
    """

    encoder: Encoder
    trains_on_unmatched = True
    learns_from_names = True
    centre: Tensor
    gain: Tensor

    def __init__(self, encoder: Encoder, options: Any) -> None:
        super().__init__(encoder, options)
        self.head, self.atlases = NamingHead(encoder.width), Atlases(encoder.width)
        self.log_scale = nn.Parameter(torch.tensor(math.log(14)))
        self.bin = nn.Parameter(torch.tensor(0.4))
        self.register_buffer("centre", torch.zeros(encoder.channels))
        self.register_buffer("gain", torch.ones(()))

    def prepare(self, annotations: Annotations) -> None:
        features = annotated_features(annotations, self.encoder.maps)
        self.centre.copy_(features.mean(0))
        self.gain.copy_(FEATURE_LENGTH / (features - features.mean(0)).norm(dim=1).mean().clamp(min=1e-6))
        self.placement = self.atlases.lay_out(annotations, features).to(self.centre.device)
        self.outlier = annotations.labels.to(self.centre.device) < 0

    def nodes(self, batch: PairBatch, mirrored: Tensor | None = None) -> Nodes:
        """Training gives `mirrored` (G,), and gets the graphs warped at random.

        No mirrored image is ever encoded. A fixed share of the channels changes sign instead, so the encoder
        learns to put there whatever a mirror would reverse.
        """
        sizes = torch.cat([batch.source.sizes, batch.target.sizes])
        mask = torch.arange(int(sizes.max()), device=sizes.device) < sizes[:, None]
        points, signs = torch.cat([batch.source.points, batch.target.points]), None
        if mirrored is not None:
            owner, width = torch.repeat_interleave(sizes), self.encoder.width
            points = warped(points, owner, mirrored)
            signs = 1 - 2 * (
                mirrored[owner, None] & (torch.arange(width, device=sizes.device) < ODD_SHARE * width)
            )
        reading = self.encoder.read(batch, points)
        features = (reading.features - self.centre) * self.gain
        encoding = self.encoder.refine(replace(reading, features=features), signs=signs)
        embeddings = self.head(torch.cat([encoding.source, encoding.target]), points, mask)
        return Nodes(mask, _padded(points, mask), _padded(features, mask), embeddings, encoding)

    def _slot_logits(self, nodes: Nodes) -> Tensor:
        """(G, A, n, K) against every atlas."""
        prototypes = functional.normalize(self.atlases.prototypes, dim=2)
        logits = self.log_scale.exp() * torch.einsum("gnd,akd->gank", nodes.embeddings, prototypes)
        return logits.masked_fill(~self.atlases.mask[:, None], LOG_FLOOR)

    def _evidence(self, nodes: Nodes, logits: Tensor) -> Tensor:
        """(G, A): what each atlas adds to a node's log-likelihood, on average, beside the bin alone."""
        gains = functional.softplus(logits.logsumexp(3) - self.log_scale.exp() * self.bin)
        return (gains * nodes.mask[:, None]).sum(2) / nodes.mask.sum(1, True)

    def plans(self, nodes: Nodes, logits: Tensor, atlas: Tensor) -> list[Tensor]:
        """Log chances (G, n + 1, K + 1), bins last, for `logits` (G, n, K). The last one is the answer.

        Here each node chooses on its own, by a softmax.
        """
        bins = (self.log_scale.exp() * self.bin).expand(*logits.shape[:2], 1)
        return [functional.pad(torch.cat([logits, bins], 2).log_softmax(2), (0, 0, 0, 1))]

    def assign(self, nodes: Nodes, as_pairs: bool) -> tuple[Tensor, Tensor]:
        """Each graph's atlas (G,), chosen by a pair together if `as_pairs`, and its chances (G, n, K)."""
        logits = self._slot_logits(nodes)
        evidence = self._evidence(nodes, logits)
        atlas = (evidence + as_pairs * evidence.roll(len(evidence) // 2, 0)).argmax(1)
        plan = self.plans(nodes, logits[torch.arange(len(atlas)), atlas], atlas)[-1]
        return atlas, plan[:, :-1, :-1].exp()

    def loss(self, batch: PairBatch, targets: Targets) -> dict[str, Tensor]:
        ids, mirrored = torch.cat([targets.source_ids, targets.target_ids]), None
        sizes = torch.cat([batch.source.sizes, batch.target.sizes])
        atlas, slot = self.placement.atlas[ids[sizes.cumsum(0) - 1]], self.placement.slot[ids]
        if self.options.augment:
            batch, mirror = with_new_outliers(batch, self.outlier[ids]), self.atlases.mirror[atlas]
            sided = (mirror != torch.arange(mirror.shape[1], device=mirror.device)).any(1)
            mirrored = sided & (torch.rand(len(sizes) // 2, device=sizes.device) < 0.5).repeat(2)
            owner = torch.repeat_interleave(sizes)
            slot = mirror[owner, slot].where(mirrored[owner] & (slot >= 0), slot)
        return self.loss_terms(self.nodes(batch, mirrored), atlas, slot, targets)

    def loss_terms(self, nodes: Nodes, atlas: Tensor, slot: Tensor, targets: Targets) -> dict[str, Tensor]:
        """−[Σ log T at the named slots + ½ Σ log T at the bins of outliers and of absent slots] / nodes."""
        exists = self.atlases.mask[atlas]
        columns = functional.pad(exists, (0, 1), value=True)[:, None] * nodes.mask[..., None]
        truth = _padded(functional.one_hot(slot % columns.shape[2], columns.shape[2]), nodes.mask).to(
            self.bin
        )
        absent = functional.pad(exists * (1 - truth[..., :-1].sum(1)), (0, 1))[:, None]
        truth[..., -1] /= 2
        truth = truth.lerp(columns / columns.sum(2, True).clamp(min=1), self.options.smoothing)
        weights = torch.cat([truth, absent / 2], 1) / len(slot)
        logits = self._slot_logits(nodes)
        *early, last = (
            -(weights * plan.clamp(min=LOG_FLOOR)).sum()
            for plan in self.plans(nodes, logits[torch.arange(len(atlas)), atlas], atlas)
        )
        return {
            "names": last + EARLY_WEIGHT * sum(early),
            "class": CLASS_WEIGHT * functional.cross_entropy(self._evidence(nodes, logits), atlas),
        }

    def scores(self, batch: PairBatch) -> Tensor:
        return agreement(batch, self.assign(self.nodes(batch), as_pairs=True)[1])

    def predict(self, batch: PairBatch) -> Tensor:
        return hungarian(self.scores(batch), batch.source.mask, batch.target.mask)

    def slot_chances(self, nodes: Nodes) -> tuple[Tensor, Tensor]:
        return self.assign(nodes, as_pairs=False)

    def slot_scores(self, graphs: Graphs) -> list[tuple[tuple[str, ...], Tensor]]:
        """For each graph, the K keypoint names of its inferred class, and each node's (n, K) chances of them.

        What a row lacks of 1 is the chance that the node is none of them.
        """
        atlas, chances = self.slot_chances(self.nodes(PairBatch(graphs, graphs)))
        names, chances = self.atlases.names, chances / chances.sum(2, True).clamp(min=1)
        return [
            (names[own], chance[:size, : len(names[own])])
            for own, chance, size in zip(atlas.tolist(), chances, graphs.sizes.tolist(), strict=False)
        ]

    def slots(self, graphs: Graphs) -> list[list[str | None]]:
        """The likeliest naming that uses no name twice."""
        namings = []
        for names, chances in self.slot_scores(graphs):
            nameless = (1 - chances.sum(1, True)).clamp(min=0)
            gains = ((chances + LEAST_CHANCE) / (nameless + LEAST_CHANCE)).log().clamp(min=0)
            chosen = hungarian(gains[None])[0].tolist()
            namings.append([names[k] if k >= 0 and gains[i, k] > 0 else None for i, k in enumerate(chosen)])
        return namings

    def embed(self, batch: PairBatch) -> tuple[Tensor, Tensor]:
        nodes = self.nodes(batch)
        embeddings = nodes.embeddings[nodes.mask]
        return embeddings[: len(batch.source.points)], embeddings[len(batch.source.points) :]

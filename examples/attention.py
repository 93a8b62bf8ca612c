"""An attention matcher in the style of SuperGlue, as a worked example of a method in one file.

otgm run --datasets willow --experiments accuracy --methods examples/attention.py
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from otgm.api import Matcher, PairBatch, Targets
from otgm.nn.encoder import Encoder
from otgm.transport import hungarian, log_sinkhorn


@dataclass(frozen=True)
class Options:
    layers: int = 2  # within a graph and across the two, in turn
    heads: int = 4
    sinkhorn_iterations: int = 10


class AttentionLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.update = nn.Sequential(
            nn.Linear(2 * width, width), nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, width)
        )

    def forward(self, nodes: Tensor, others: Tensor, others_mask: Tensor) -> Tensor:
        message, _ = self.attention(nodes, others, others, key_padding_mask=~others_mask, need_weights=False)
        return nodes + self.update(torch.cat([nodes, message], 2))


class AttentionMatcher(Matcher):
    def __init__(self, encoder: Encoder, options: Options) -> None:
        super().__init__(encoder, options)
        self.norm = nn.LayerNorm(encoder.width)
        self.position = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, encoder.width))
        self.layers = nn.ModuleList(
            AttentionLayer(encoder.width, options.heads) for _ in range(options.layers)
        )

    def log_matching(self, batch: PairBatch) -> Tensor:
        """(B, n, m): the logarithm of a doubly stochastic matrix for each pair."""
        encoding, masks = self.encoder(batch), (batch.source.mask, batch.target.mask)
        sides = [
            graphs.padded(self.norm(nodes) + self.position(graphs.points / 128 - 1))
            for graphs, nodes in ((batch.source, encoding.source), (batch.target, encoding.target))
        ]
        for depth, layer in enumerate(self.layers):
            attended = (1, 0) if depth % 2 else (0, 1)
            sides = [
                layer(own, sides[other], masks[other]) for own, other in zip(sides, attended, strict=True)
            ]
        scores = sides[0] @ sides[1].mT / sides[0].shape[2] ** 0.5
        return log_sinkhorn(scores, *masks, self.options.sinkhorn_iterations)

    def loss(self, batch: PairBatch, targets: Targets) -> Tensor:
        truth = targets.matrix(batch)
        return -(truth * self.log_matching(batch)).sum() / truth.sum()

    def scores(self, batch: PairBatch) -> Tensor:
        """Optional: with scores, the method can leave keypoints unmatched in `partial`."""
        return self.log_matching(batch).exp()

    def predict(self, batch: PairBatch) -> Tensor:
        return hungarian(self.scores(batch), batch.source.mask, batch.target.mask)

"""The layers between the encoder and an atlas."""

import math

from torch import Tensor, nn
from torch.nn import functional

from otgm.nn.contrastive import normalised_mlp
from otgm.nn.frame import FRAME
from otgm.ragged import Ragged

LAYERS, HEADS = 1, 4


class NamingHead(nn.Module):
    """An MLP of each node, plus one of its place, then self-attention within each graph."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.node = normalised_mlp(width, width)
        self.place = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, width))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, math.gcd(width, HEADS), width, 0.0, batch_first=True, norm_first=True
            )
            for _ in range(LAYERS)
        )

    def forward(self, nodes: Tensor, points: Tensor, graphs: Ragged) -> Tensor:
        """(N, width) nodes at (N, 2) points, as (G, n, width) unit embeddings."""
        embeddings = graphs.padded(self.node(nodes) + self.place(points * 2 / FRAME - 1))
        for layer in self.layers:
            embeddings = layer(embeddings, src_key_padding_mask=~graphs.mask)
        return functional.normalize(embeddings, dim=2)

"""BBGM's node and edge affinities, which NGMv2 uses too, and sums over pairs of edges."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from otgm.api import Graphs, PairBatch
from otgm.nn.encoder import Encoder, Encoding


class GatedAffinity(nn.Module):
    """φ(x, y; a) = softplus(Σ_d a_d x_d y_d) − ½, gated by a = tanh(Az + b) of the global feature z."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.node_gate = nn.Linear(encoder.pooled_width, encoder.width)
        self.edge_gate = nn.Linear(encoder.pooled_width, encoder.width)

    def nodes(self, batch: PairBatch, encoding: Encoding) -> Tensor:
        """(B, n, m): φ(h_i, h′_k)."""
        return functional.softplus(_gated_products(batch, encoding, self.node_gate)) - 0.5

    def edges(self, batch: PairBatch, encoding: Encoding) -> Tensor:
        """(B, e, f): ½·φ(h_i − h_j, h′_k − h′_l) for directed edges i→j and k→l, and 0 in the padding."""
        # The product is bilinear, so differences of node products replace the wide edge features.
        products = _gated_products(batch, encoding, self.edge_gate)
        products = _incidence(batch.source) @ products @ _incidence(batch.target).mT
        # In place, since on large graphs each such array has tens of megabytes.
        affinities = functional.softplus(products).sub_(0.5).mul_(0.5 * batch.source.edge_mask[:, :, None])
        return affinities.mul_(batch.target.edge_mask[:, None].to(affinities))


def _gated_products(batch: PairBatch, encoding: Encoding, gate: nn.Linear) -> Tensor:
    source = batch.source.padded(encoding.source) * gate(encoding.pooled).tanh()[:, None]
    return source @ batch.target.padded(encoding.target).mT


def edge_ends(graphs: Graphs) -> tuple[Tensor, Tensor]:
    """Two (B, e, n) one-hot arrays: where each edge starts and where it ends. Padding rows are zero."""
    nodes = torch.arange(graphs.mask.shape[1], device=graphs.points.device)
    start, end = ((each[:, :, None] == nodes).to(graphs.points.dtype) for each in graphs.edge_lists.unbind(2))
    return start, end


def sum_along_edges(
    values: Tensor, weights: Tensor, source: tuple[Tensor, Tensor], target: tuple[Tensor, Tensor]
) -> Tensor:
    """(B, n, m): for each (i, k), the sum of weights[i→j, k→l]·values[j, l] over all edges i→j and k→l.

    `weights` is (B, e, f); `source` and `target` are the two sides' `edge_ends`.
    """
    return source[0].mT @ (source[1] @ values @ target[1].mT * weights) @ target[0]


def matching_matrix(partner: Tensor, batch: PairBatch) -> Tensor:
    """(B, n) partners, or -1, as (B, n, m) zeros and ones."""
    columns = torch.arange(batch.target.mask.shape[1], device=partner.device)
    return (partner[:, :, None] == columns).to(batch.source.points.dtype)


def _incidence(graphs: Graphs) -> Tensor:
    start, end = edge_ends(graphs)
    return start - end

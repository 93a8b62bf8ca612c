"""Quadratic assignment on sparse edge costs, and its black-box gradient."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from otgm.errors import OtgmError
from otgm.host import to_device
from otgm.transport import qap_costs
from otgm.transport.arrays import answers_in_kind, as_array, as_floats, float_type, host_copies
from otgm.transport.assignment import hungarian
from otgm.transport.checks import checked_with_infinity, node_masks, pair_error, require_count, require_shape
from otgm.transport.qap_search import search_batch

FAULTS = {
    qap_costs.BAD_SOURCE_EDGE: "has a source edge whose end is not one of its nodes",
    qap_costs.BAD_TARGET_EDGE: "has a target edge whose end is not one of its nodes",
    qap_costs.BAD_NODE_COST: "has NaN or -inf in its node costs",
    qap_costs.BAD_EDGE_COST: "has NaN or -inf in its edge costs",
}


@answers_in_kind
def solve_qap(
    node_costs: Tensor,
    edge_costs: Tensor | None,
    source_edges: Tensor,
    target_edges: Tensor,
    source_mask: Tensor | None = None,
    target_mask: Tensor | None = None,
    *,
    patience: int = 20,
) -> Tensor:
    """Search for min ⟨C,X⟩ + ⟨Q,Z⟩, Z_(ij),(kl) = X_ik X_jl, over binary X with row and column sums ≤ 1.

    C is `node_costs` (B,n,m) and Q `edge_costs` (B,E,F), between the directed edges (B,E,2) and
    (B,F,2), which hold node positions and are padded with -1. Returns (B,n): each source node's
    target, or -1. A node stays unmatched where matching it gains nothing. Without Q the problem is
    a linear assignment, and the answer is exact. Otherwise the search ends after `patience` moves per
    node that bring no gain; beyond 64 nodes it starts from graduated assignment, and needs fewer.
    A cost of +∞ forbids a match of two nodes, or of two edges.
    """
    require_count("patience", patience, 0)
    rows, columns = node_masks(node_costs, source_mask, target_mask)
    device = node_costs.device
    if edge_costs is None:
        return to_device(_linear_assignment(*host_copies(node_costs, rows, columns)).numpy(), device)
    require_shape("source edges", source_edges, len(rows), None, 2)
    require_shape("target edges", target_edges, len(rows), None, 2)
    require_shape("edge costs", edge_costs, len(rows), source_edges.shape[1], target_edges.shape[1])
    node_costs, edge_costs, source_edges, target_edges, rows, columns = host_copies(
        node_costs, edge_costs, source_edges, target_edges, rows, columns
    )
    matchings = np.full(rows.shape, -1, np.int64)
    batch = (
        as_floats(node_costs),
        as_floats(edge_costs),
        _positions("source edges", source_edges),
        _positions("target edges", target_edges),
        as_array(rows),
        as_array(columns),
    )
    pair, fault = search_batch(batch, int(patience), matchings)
    if fault != qap_costs.NO_FAULT:
        raise pair_error(pair, FAULTS[fault])
    return to_device(matchings, device)


def _linear_assignment(node_costs: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    costs = node_costs.detach().to(float_type(node_costs))
    costs = checked_with_infinity("node costs", costs, rows, columns)[0].clamp(max=0)
    matching = hungarian(-costs, rows, columns)
    return matching.masked_fill(~(_as_matrix(matching, costs) * costs < 0).any(2), -1)


def _positions(name: str, edges: Tensor) -> np.ndarray:
    if edges.is_floating_point() and (edges != edges.round()).any():
        raise OtgmError(f"The {name} must hold whole numbers, the positions of their nodes.")
    return as_array(edges, torch.int64)


@answers_in_kind
def blackbox_qap(
    node_costs: Tensor,
    edge_costs: Tensor | None,
    source_edges: Tensor,
    target_edges: Tensor,
    source_mask: Tensor | None = None,
    target_mask: Tensor | None = None,
    *,
    interpolation: float = 80.0,
) -> Tensor:
    """`solve_qap`'s answer as a matrix X (B,n,m), with the gradient of Vlastelica et al. (2020).

    With λ = `interpolation`, the backward pass solves again for C′ = C + λ ∂L/∂X and returns
    ∂L/∂C = (X′ − X)/λ and ∂L/∂Q = (Z′ − Z)/λ.
    """
    if not 0 < interpolation < np.inf:
        raise OtgmError(f"interpolation must be positive and finite, not {interpolation}.")
    dtype = float_type(node_costs)
    graphs = source_edges, target_edges, source_mask, target_mask
    return _BlackBox.apply(node_costs.to(dtype), edge_costs, graphs, interpolation)


class _BlackBox(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, node_costs: Tensor, edge_costs: Tensor | None, graphs: tuple, step: float
    ) -> Tensor:
        matching = solve_qap(node_costs, edge_costs, *graphs)
        ctx.save_for_backward(node_costs, edge_costs, matching)
        ctx.graphs, ctx.step = graphs, step
        return _as_matrix(matching, node_costs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        node_costs, edge_costs, matching = ctx.saved_tensors
        moved = solve_qap(node_costs + ctx.step * grad, edge_costs, *ctx.graphs)
        grad_nodes = (_as_matrix(moved, node_costs) - _as_matrix(matching, node_costs)) / ctx.step
        grad_edges = None
        if ctx.needs_input_grad[1]:
            after, before = (_matched_edges(each, *ctx.graphs[:2]) for each in (moved, matching))
            grad_edges = (after.to(torch.int8) - before.to(torch.int8)).to(edge_costs.dtype).div_(ctx.step)
        return grad_nodes, grad_edges, None, None


def _as_matrix(matching: Tensor, like: Tensor) -> Tensor:
    return (matching[:, :, None] == torch.arange(like.shape[2], device=like.device)).to(like.dtype)


def _matched_edges(matching: Tensor, source_edges: Tensor, target_edges: Tensor) -> Tensor:
    """Z (B,E,F): whether the matching carries each source edge onto each target edge."""
    source_edges, target_edges = source_edges.long(), target_edges.long()
    images = matching.gather(1, source_edges.clamp(min=0).flatten(1)).view_as(source_edges)
    # An edge as one number, so that all pairs of edges are compared in one pass.
    carried, base = ((source_edges >= 0) & (images >= 0)).all(2), 2**20
    sources = torch.where(carried, images[:, :, 0] * base + images[:, :, 1], -1)
    return sources[:, :, None] == (target_edges[:, :, 0] * base + target_edges[:, :, 1])[:, None]

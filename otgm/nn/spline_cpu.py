"""The spline layer on a CPU: one matrix product per kernel, and compiled loops that never store a message."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from otgm.nn.products import multiply, product
from otgm.transport.compilation import cached_njit

# Lets sums vectorise, while NaN and infinity keep their meaning.
REORDER = {"reassoc", "contract"}


@cached_njit(fastmath=REORDER)
def _pool(
    products: np.ndarray,
    slots: np.ndarray,
    shares: np.ndarray,
    targets: np.ndarray,
    is_open: np.ndarray,
    pooled: np.ndarray,
    winners: np.ndarray,
) -> None:
    """Write each node's largest message to `pooled`, and the edge that sent it to `winners`."""
    for edge in range(len(targets)):
        if not is_open[edge]:
            continue
        best, winner = pooled[targets[edge]], winners[targets[edge]]
        p0, p1 = products[slots[edge, 0]], products[slots[edge, 1]]
        p2, p3 = products[slots[edge, 2]], products[slots[edge, 3]]
        s0, s1, s2, s3 = shares[edge, 0], shares[edge, 1], shares[edge, 2], shares[edge, 3]
        for c in range(len(best)):
            message = s0 * p0[c] + s1 * p1[c] + s2 * p2[c] + s3 * p3[c]
            wins = (winner[c] < 0) | (message > best[c]) | (message != message)
            best[c] = message if wins else best[c]
            winner[c] = np.int32(edge) if wins else winner[c]


@cached_njit(fastmath=REORDER)
def _unpool(
    grad: np.ndarray,
    products: np.ndarray,
    slots: np.ndarray,
    shares: np.ndarray,
    targets: np.ndarray,
    winners: np.ndarray,
    grad_products: np.ndarray,
    grad_shares: np.ndarray,
    wants_shares: bool,
) -> None:
    """Hand each output's gradient to the edge that won it."""
    won = np.empty(grad.shape[1], grad.dtype)
    for edge in range(len(targets)):
        incoming, winner = grad[targets[edge]], winners[targets[edge]]
        for c in range(len(won)):
            won[c] = incoming[c] * (winner[c] == edge)
        for corner in range(4):
            share, row = shares[edge, corner], grad_products[slots[edge, corner]]
            for c in range(len(won)):
                row[c] += share * won[c]
            if wants_shares:
                total, sent = grad_shares[edge, corner], products[slots[edge, corner]]
                for c in range(len(won)):
                    total += won[c] * sent[c]
                grad_shares[edge, corner] = total


@cached_njit()
def _add_rows(total: np.ndarray, index: np.ndarray, rows: np.ndarray) -> None:
    for position in range(len(index)):
        into, row = total[index[position]], rows[position]
        for c in range(len(row)):
            into[c] += row[c]


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class CpuSplineConv(torch.autograd.Function):
    """`convolve_anywhere` with a backward pass by hand. Where messages tie, the first edge wins."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, root: Tensor, shares: Tensor, is_open: Tensor, basis: Any
    ) -> Tensor:
        kernels, gathered = _array(weight), x.index_select(0, basis.pair_nodes).numpy()
        products = x.new_empty(len(gathered), root.shape[1]).numpy()
        for kernel, span in basis.spans.items():
            multiply(gathered[span], kernels[kernel], products[span])

        out = x.new_zeros(len(x), root.shape[1])
        winners = np.full(out.shape, -1, np.int32)
        _pool(products, *map(_array, (basis.slots, shares, basis.targets, is_open, out)), winners)

        ctx.save_for_backward(x, weight, root, shares)
        ctx.work = basis, gathered, products, winners
        return out.add_(product(x, root))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, root, shares), grad_out = ctx.saved_tensors, grad_out.contiguous()
        basis, gathered, products, winners = ctx.work
        wants_x, wants_weight, wants_root, wants_shares = ctx.needs_input_grad[:4]

        grad_products, grad_shares = x.new_zeros(products.shape).numpy(), shares.new_zeros(shares.shape)
        edges = map(_array, (basis.slots, shares, basis.targets))
        _unpool(_array(grad_out), products, *edges, winners, grad_products, grad_shares.numpy(), wants_shares)

        grad_x = grad_weight = None
        if wants_x:
            grad_x, kernels, rows = product(grad_out, root.T), _array(weight), x.new_empty(x.shape).numpy()
            total, pair_nodes = grad_x.numpy(), basis.pair_nodes.numpy()
            for kernel, span in basis.spans.items():
                multiply(grad_products[span], kernels[kernel].T, rows[: span.stop - span.start])
                _add_rows(total, pair_nodes[span], rows)
        if wants_weight:
            grad_weight = weight.new_empty(weight.shape)
            for kernel, grad in enumerate(grad_weight.numpy()):
                if span := basis.spans.get(kernel):
                    multiply(gathered[span].T, grad_products[span], grad)
                else:
                    grad.fill(0)
        grad_root = product(x.T, grad_out) if wants_root else None
        return grad_x, grad_weight, grad_root, grad_shares if wants_shares else None, None, None

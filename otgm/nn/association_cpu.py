"""Sums along the association graph's edges on a CPU, as compiled loops that never form the graph."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from otgm.nn.spline_cpu import REORDER
from otgm.transport.compilation import cached_njit
from otgm.transport.lane_arrays import read_row, write_row

CHANNELS = 16  # which in float32 are one row of lanes


@cached_njit(fastmath=REORDER)
def _spread(
    values: np.ndarray, weights: np.ndarray, source: np.ndarray, target: np.ndarray, totals: np.ndarray
) -> None:
    for pair in range(len(values)):
        for e in range(source.shape[1]):
            if source[pair, e, 0] < 0:
                continue
            into, taken = totals[pair, source[pair, e, 0]], values[pair, source[pair, e, 1]]
            for f in range(target.shape[1]):
                start, end = target[pair, f, 0], target[pair, f, 1]
                if start >= 0:
                    write_row(into, start, read_row(into, start) + weights[pair, e, f] * read_row(taken, end))


@cached_njit(fastmath=REORDER)
def _weight_gradients(
    values: np.ndarray, grad: np.ndarray, source: np.ndarray, target: np.ndarray, result: np.ndarray
) -> None:
    for pair in range(len(values)):
        for e in range(source.shape[1]):
            if source[pair, e, 0] < 0:
                continue
            left, right = grad[pair, source[pair, e, 0]], values[pair, source[pair, e, 1]]
            for f in range(target.shape[1]):
                if target[pair, f, 0] >= 0:
                    start, end = left[np.uint32(target[pair, f, 0])], right[np.uint32(target[pair, f, 1])]
                    total = result[pair, e, f]
                    for c in range(len(start)):
                        total += start[c] * end[c]
                    result[pair, e, f] = total


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class SumAlongEdges(torch.autograd.Function):
    """out[i, k] = Σ weights[i→j, k→l] · values[j, l], for values (B, n, m, 16) and weights (B, e, f).

    `source` (B, e, 2) and `target` (B, f, 2) are the edges, padded with -1. All numbers are float32.
    """

    @staticmethod
    def forward(ctx: Any, values: Tensor, weights: Tensor, source: Tensor, target: Tensor) -> Tensor:
        ctx.save_for_backward(values, weights, source, target)
        totals = values.new_zeros(values.shape)
        _spread(*_arrays(values, weights, source, target, totals))
        return totals

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        values, weights, source, target = ctx.saved_tensors
        grad_values, grad_weights = values.new_zeros(values.shape), weights.new_zeros(weights.shape)
        _spread(*_arrays(grad, weights, source.flip(2), target.flip(2), grad_values))
        _weight_gradients(*_arrays(values, grad, source, target, grad_weights))
        return grad_values, grad_weights, None, None

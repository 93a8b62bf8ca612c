"""Sinkhorn's alternating normalisation of a batch of matrices, given and returned as logarithms."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from otgm.host import to_device
from otgm.transport.padding import as_array

# Stands for log 0. Minus infinity would give NaN gradients in rows that are all padding.
LOG_ZERO = -1e30
# Rows that span no more than this keep the scalings, and their products, within a double.
WIDEST_SPAN = 200.0


def balanced(logits: Tensor, row_mass: np.ndarray, column_mass: np.ndarray, iterations: int) -> Tensor:
    """log(diag(u) K diag(v)) for K = exp(logits) (B,n,m), after rounds of u = a/Kv, then v = b/Kᵀu.

    a is `row_mass` (B,n), b is `column_mass` (B,m), and v starts as 1. A row or column without mass
    is padding: it may hold anything, and comes back as LOG_ZERO.
    """
    masses = row_mass[:, :, None].astype(float), column_mass[:, :, None].astype(float)
    if logits.is_cpu and iterations > 0 and row_mass.any(1).all():
        real = (masses[0] > 0) & (masses[1].mT > 0)
        values = np.where(real, as_array(logits), np.float64(LOG_ZERO))
        values = np.where(real, values - values.max(2, keepdims=True), 0)
        if values.min(initial=0) >= -WIDEST_SPAN:
            return _ByScalings.apply(logits, values, real, masses, iterations)
    return _in_logarithms(logits, masses, iterations)


def _in_logarithms(logits: Tensor, masses: tuple[np.ndarray, np.ndarray], iterations: int) -> Tensor:
    sent = to_device(np.concatenate(masses, axis=1, dtype=np.float32), logits.device).to(logits.dtype)
    row_mass, column_mass = sent[:, : logits.shape[1]], sent[:, logits.shape[1] :].mT
    padding = row_mass * column_mass == 0
    log_rows, log_columns = (mass.log().clamp(min=LOG_ZERO) for mass in (row_mass, column_mass))
    logits = logits.masked_fill(padding, LOG_ZERO)
    for _ in range(iterations):
        logits = (logits.log_softmax(2) + log_rows).log_softmax(1) + log_columns
    return logits.masked_fill(padding, LOG_ZERO)


class _ByScalings(torch.autograd.Function):
    """The same rounds on u and v alone, in NumPy: a half round is one product, with no exponential."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, values: np.ndarray, real: np.ndarray, masses: tuple, iterations: int
    ) -> Tensor:
        kernel = np.exp(values)
        sums, scalings = [], [np.sign(masses[1])]
        for matrix, mass in ((kernel, masses[0]), (kernel.mT, masses[1])) * iterations:
            sums.append(matrix @ scalings[-1])
            scalings.append(mass / sums[-1])
        ctx.save_for_backward(logits)
        ctx.rounds = kernel, real, masses, sums, scalings
        log_u, log_v = (np.log(np.where(each > 0, each, 1)) for each in scalings[-2:])
        return torch.from_numpy(np.where(real, values + log_u + log_v.mT, LOG_ZERO)).to(logits.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        kernel, real, masses, sums, scalings = ctx.rounds
        if torch.is_grad_enabled():  # a second derivative is wanted
            again = _in_logarithms(ctx.saved_tensors[0], masses, len(sums) // 2)
            return *torch.autograd.grad(again, ctx.saved_tensors, grad, create_graph=True), *(None,) * 4
        direct = np.where(real, as_array(grad), np.float64(0))
        # A half round's pull is the gradient of its sums. Only the last u and v reach the result directly.
        pulls = [-direct.sum(1)[:, :, None] / sums[-1]]
        pulls.append(-(direct.sum(2, keepdims=True) + scalings[-2] * (kernel @ pulls[-1])) / sums[-2])
        for half in reversed(range(len(sums) - 2)):
            matrix = kernel.mT if half % 2 else kernel
            pulls.append(-scalings[half + 1] / sums[half] * (matrix @ pulls[-1]))
        pulls.reverse()
        left = np.concatenate(pulls[::2] + scalings[1::2], axis=2)
        right = np.concatenate(scalings[:-1:2] + pulls[1::2], axis=2)
        return torch.from_numpy(direct + kernel * (left @ right.mT)).to(grad.dtype), *(None,) * 4

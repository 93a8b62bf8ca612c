"""Graduated assignment (Gold and Rangarajan, 1996), which starts `solve_qap`'s search on large graphs.

There a local search needs thousands of moves for what a few dozen soft steps find.
"""

import math

import numpy as np

from otgm.transport.qap_costs import Costs, compiled

STEPS, SCALINGS = 30, 6
FIRST_SHARPNESS, LAST_SHARPNESS = 2.0, 4.0  # in standard deviations of the field
SETTLED = 0.02  # of the plan's mass moved in a step


@compiled
def _field_of(costs: Costs, arcs: np.ndarray, plan: np.ndarray, field: np.ndarray) -> None:
    """field[i,k] = C[i,k] + Σ Q[i→j, k→l] plan[j,l]. `arcs` is Q in single precision."""
    source, target, (n, m) = costs.source, costs.target, plan.shape
    at_heads, sums = np.empty((n, arcs.shape[1] - 1), np.float32), np.empty(arcs.shape[1] - 1, np.float32)
    for j in range(n):
        for b in range(len(sums)):
            at_heads[j, b] = plan[j, target.heads[b]]
    for i in range(n):
        sums[:] = 0
        for a in range(source.starts[i], source.starts[i + 1]):
            own, shares = arcs[a], at_heads[source.heads[a]]
            for b in range(len(sums)):
                sums[b] += own[b] * shares[b]
        row = field[i]
        for k in range(m):
            row[k] = costs.nodes[i, k]
        for b in range(len(sums)):
            row[target.tails[b]] += sums[b]


@compiled
def _kernel(field: np.ndarray, sharpness: float, kernel: np.ndarray) -> None:
    """exp(−sharpness · field), once the field is centred in its rows and columns and has unit variance."""
    n, m = kernel.shape
    column_means, squares = np.zeros(m), 0.0
    for i in range(n):
        for k in range(m):
            column_means[k] += field[i, k] / n
    for i in range(n):
        mean, row = 0.0, kernel[i]
        for k in range(m):
            mean += field[i, k] - column_means[k]
        for k in range(m):
            row[k] = field[i, k] - column_means[k] - mean / m
            squares += np.float64(row[k]) ** 2
    rate = np.float32(sharpness / (math.sqrt(squares / (n * m)) + 1e-12))
    for i in range(n):
        least, row = np.float32(np.inf), kernel[i]
        for k in range(m):
            least = min(least, row[k])
        for k in range(m):
            row[k] = math.exp(max(rate * (least - row[k]), np.float32(-30)))


@compiled
def _balance(kernel: np.ndarray, plan: np.ndarray) -> float:
    """Scale the kernel into `plan`, whose shorter side's lines sum to 1. Returns the share that moved."""
    n, m = kernel.shape
    u, v, sums = np.empty(n, np.float32), np.ones(m, np.float32), np.empty(m, np.float32)
    for _ in range(SCALINGS):
        sums[:] = 0
        for i in range(n):
            total = np.float32(0)
            for k in range(m):
                total += kernel[i, k] * v[k]
            u[i] = min(n, m) / n / total
            for k in range(m):
                sums[k] += u[i] * kernel[i, k]
        for k in range(m):
            v[k] = min(n, m) / m / sums[k]
    moved = np.float32(0)
    for i in range(n):
        for k in range(m):
            share = u[i] * kernel[i, k] * v[k]
            moved += abs(share - plan[i, k])
            plan[i, k] = share
    return moved / min(n, m)


@compiled
def graduated_field(costs: Costs) -> np.ndarray:
    """The field (n+1,m+1) of a soft matching that was sharpened step by step."""
    n, m = costs.nodes.shape[0] - 1, costs.nodes.shape[1] - 1
    plan, kernel = np.full((n, m), 1 / max(n, m), np.float32), np.empty((n, m), np.float32)
    arcs, field = costs.arcs.astype(np.float32), costs.nodes.copy()
    _field_of(costs, arcs, plan, field)
    for step in range(STEPS):
        _kernel(field, FIRST_SHARPNESS * (LAST_SHARPNESS / FIRST_SHARPNESS) ** (step / (STEPS - 1)), kernel)
        moved = _balance(kernel, plan)
        _field_of(costs, arcs, plan, field)
        if moved < SETTLED and plan.max() > 0.9:
            break
    return field

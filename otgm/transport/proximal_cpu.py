"""The proximal iteration as compiled loops, without logarithms, on a block of pairs at a time.

Padding has the weight 0, and finite costs.
"""

import math
from typing import Any

import numpy as np

from otgm.transport.blocks import (
    Block,
    column_sums,
    compiled,
    filled,
    inner_product,
    load,
    outer_product,
    product,
    row_sums,
    squared_row_sums,
    store,
    subroutine,
    total,
)
from otgm.transport.lane_arrays import empty, gather, scatter
from otgm.transport.lanes import BYTES, where

# How much the rounding of the costs may change an entry of the plan, as a share of it.
LARGEST_ERROR = 1e-4
# A graph is directed if an edge and its reverse differ by this share of the longest: rounding does less.
SKEW = 1e-3


@subroutine
def _shares(weights: Block) -> Block:
    whole = total(weights)
    for i in range(len(weights)):
        weights[i] /= whole
    return weights


@subroutine
def _quotients(weights: Block, sums: Block) -> Block:
    for i in range(len(sums)):
        sums[i] = where(weights[i], weights[i] / sums[i], 0.0)
    return sums


@subroutine
def _proximal_steps(cost: Block, epsilon: Any, p: Block, q: Block, steps: int, scalings: int) -> Any:
    """The plan, and a bound on the factors uᵢvₖ, by which an entry that underflowed could have grown.

    After t steps the plan is diag(u) exp(−t · cost/ε) diag(v), so only the scalings pass from step to step.
    """
    n, m = cost.shape
    plan, lowest, v, ahead = empty(cost, (n, m)), empty(cost, (n,)), empty(cost, (m,)), empty(cost, (m,))
    for i in range(n):
        least = math.inf
        for k in range(m):
            least = min(least, where(q[k], cost[i, k], math.inf))
        lowest[i] = least
    for k in range(m):
        v[k] = ahead[k] = q[k] > 0.0
    u, growth = p, 0.0
    for step in range(steps):
        rate = (step + 1) / epsilon
        for i in range(n):
            for k in range(m):
                plan[i, k] = math.exp(min(0.0, lowest[i] - cost[i, k]) * rate)
        for _ in range(scalings):
            u = _quotients(p, row_sums(plan, ahead))
            guess, ahead = total(ahead), _quotients(q, column_sums(plan, u))
            growth += total(u) * (guess + total(ahead))
        for k in range(m):  # the last σ starts the next step
            v[k], ahead[k] = ahead[k], where(q[k], ahead[k] * (ahead[k] / v[k]), 0.0)
    for i in range(n):
        for k in range(m):
            plan[i, k] *= u[i] * v[k]
    return plan, growth


@subroutine
def _make_feasible(plan: Block, before: Block, p: Block, q: Block, rounding: float) -> Any:
    """Make the marginals exact. Returns the residual: their error plus the distance from `before`."""
    n, m = plan.shape
    sums, shrink, residual = row_sums(plan, filled(p, m, 1.0)), empty(p, (n,)), 0.0
    for i in range(n):
        change = abs(sums[i] - p[i])
        for k in range(m):
            change += abs(plan[i, k] - before[i, k])
        residual += change
        shrink[i], sums[i] = where(sums[i] > p[i], p[i] / sums[i], 1.0), max(p[i] - sums[i], 0.0)
    column_lack, lack = column_sums(plan, shrink), max(total(sums), rounding)
    for k in range(m):
        column_lack[k] = max(q[k] - column_lack[k], 0.0) / lack
    for i in range(n):
        for k in range(m):
            plan[i, k] = plan[i, k] * shrink[i] + sums[i] * column_lack[k]
    return residual


@subroutine
def _mix_constant(cost: Block, source: Block, target: Block, node_weight: float, p: Block, q: Block) -> Any:
    """Turn C into λC + (1−λ)(Cx² p 1ᵀ + 1 (Cy² q)ᵀ). Returns the size of the largest terms."""
    rows, columns = filled(p, len(p), 0.0), filled(q, len(q), 0.0)
    if len(source):
        rows, columns = squared_row_sums(source, p), squared_row_sums(target, q)
    size = 0.0
    for i in range(len(p)):
        for k in range(len(q)):
            nodes, squares = node_weight * cost[i, k], (1 - node_weight) * (rows[i] + columns[k])
            cost[i, k], size = nodes + squares, max(size, abs(nodes) + squares)
    return size


@subroutine
def _is_undirected(graph: Block) -> Any:
    skew = longest = 0.0
    for i in range(len(graph)):
        for j in range(i):
            skew, longest = max(skew, abs(graph[i, j] - graph[j, i])), max(longest, abs(graph[i, j]))
    return 1.0 - (skew > SKEW * longest)


@subroutine
def _linearised(constant: Block, weight: float, crossed: Block) -> Block:
    """constant − 2 weight · `crossed`, which holds Cx T Cyᵀ and is overwritten."""
    for i in range(constant.shape[0]):
        for k in range(constant.shape[1]):
            crossed[i, k] = constant[i, k] - 2 * weight * crossed[i, k]
    return crossed


@compiled
def solve_batch(
    costs: np.ndarray,
    source_costs: np.ndarray,
    target_costs: np.ndarray,
    node_weight: float,
    source_weights: np.ndarray,
    target_weights: np.ndarray,
    epsilons: np.ndarray,
    outer: int,
    inner: int,
    scalings: int,
    rounding: float,
    underflow: float,
    plans: np.ndarray,
    distances: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Fill the last three arrays. The weights are (B,1,n) and (B,1,m); without G(T), Cx and Cy are (B,0,0).

    `rounding` is the arrays' relative precision, and `underflow` the least that `exp` gives. The residual
    is NaN where these limits could have changed the plan, and for directed graphs.
    """
    weight = 1 - node_weight
    for first in range(0, len(costs), BYTES // costs.itemsize):
        source, target = load(source_costs, first, costs), load(target_costs, first, costs)
        p = _shares(load(source_weights, first, costs)[0])
        q = _shares(load(target_weights, first, costs)[0])
        cost = constant = load(costs, first, costs)
        epsilon, plan = gather(epsilons, first, 0, costs), outer_product(p, q)
        size = _mix_constant(constant, source, target, node_weight, p, q)
        safe, before = size / epsilon * (inner * rounding) < LARGEST_ERROR, plan
        if len(source):
            safe *= _is_undirected(source) * _is_undirected(target)
            cost = _linearised(constant, weight, outer_product(row_sums(source, p), row_sums(target, q)))
        elif inner > 1:
            plan = _proximal_steps(cost, epsilon, p, q, inner - 1, scalings)[0]
        for turn in range(outer):
            before = plan
            plan, growth = _proximal_steps(cost, epsilon, p, q, inner, scalings)
            safe *= growth < rounding / underflow
            if turn == outer - 1:
                residual = _make_feasible(plan, before, p, q, rounding)
                scatter(residuals, first, 0, where(safe, residual, math.nan))
            if len(source):
                cost = _linearised(constant, weight, product(source, product(target, plan)))
        store(plans, first, plan)
        scatter(distances, first, 0, inner_product(cost, plan))

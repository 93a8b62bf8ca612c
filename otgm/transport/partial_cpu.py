"""Partial transport's descent as compiled loops, without logarithms, on a block of pairs at a time.

It follows `descent.py` step by step, in double precision. The scalings u and v are the exponentials of
those there, over their cap, so they lie between 0 and 1. Padding has the weight 0, and finite costs.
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
from otgm.transport.descent import LONGEST_MOVE, SMALLEST_SHARE
from otgm.transport.lane_arrays import empty, gather, scatter, spread
from otgm.transport.lanes import BYTES, anywhere, where
from otgm.transport.step_size import PROHIBITIVE, SHARE_OF_GAP, SMALLEST_GAP

ROUNDING = float(np.finfo(np.float64).eps)
# exp(−708) is the smallest normal double; a plan's smallest shares need room on top of the kernel's powers.
LARGEST_EXPONENT = 500.0
SMALLEST_MASS = 1e-30


@subroutine
def _transposed(matrix: Block) -> Any:
    """The transpose, and whether it differs for any pair."""
    result, difference = empty(matrix, matrix.shape), 0.0
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            result[i, j] = matrix[j, i]
            difference += abs(matrix[i, j] - matrix[j, i])
    return result, anywhere(difference)


@subroutine
def _gaps(source: Block, target: Block, plan: Block, ones: Block) -> Block:
    """G(T)."""
    n, m = plan.shape
    rows = squared_row_sums(source, row_sums(plan, ones))
    columns = squared_row_sums(target, column_sums(plan, ones))
    gaps = product(source, product(target, plan))
    for i in range(n):
        for k in range(m):
            gaps[i, k] = rows[i] + columns[k] - 2 * gaps[i, k]
    return gaps


@subroutine
def _extremes(matrix: Block, real: Block) -> Any:
    lowest, highest = math.inf, -math.inf
    for i in range(matrix.shape[0]):
        for k in range(matrix.shape[1]):
            lowest = min(lowest, where(real[i, k], matrix[i, k], math.inf))
            highest = max(highest, where(real[i, k], matrix[i, k], -math.inf))
    return lowest, highest


@subroutine
def _default_epsilon(gradient: Block, real: Block, lowest: Any, highest: Any) -> Any:
    """`unbalanced_epsilon`, or NaN beside prohibitive costs. The median is found by bisection."""
    n, m = gradient.shape
    excesses, count, low, high, next_highest = empty(gradient, (n * m,)), 0.0, math.inf, highest - lowest, 0.0
    for i in range(n):
        for k in range(m):
            excess = where(real[i, k], gradient[i, k] - lowest, 0.0)
            excesses[i * m + k] = where(excess, excess, math.inf)
            count, low = count + (excess > 0.0), min(low, excesses[i * m + k])
            next_highest = max(next_highest, where(excess > high / 2, 0.0, excess))
    prohibitive = (next_highest > 0.0) * (high > PROHIBITIVE * max(next_highest, 1.0))
    while anywhere(low < high):
        middle = where((low + high) / 2 < high, (low + high) / 2, low)
        rank, below, above = 0.0, 0.0, math.inf
        for entry in range(n * m):
            excess = excesses[entry]
            beyond = excess > middle
            rank += where(beyond, 0.0, 1.0)
            below, above = max(below, where(beyond, 0.0, excess)), min(above, where(beyond, excess, math.inf))
        low, high = where(2 * rank < count, above, low), where(2 * rank < count, high, below)
    gap = max(where(count, low, 0.0), SMALLEST_GAP * abs(lowest))
    return where(prohibitive, math.nan, SHARE_OF_GAP * where(gap, gap, 1.0))


@subroutine
def _shrinking(weights: Block, sums: Block, factor: Any) -> Block:
    """min(1, weights / (factor · sums)), and 0 in the padding. It takes the place of `sums`."""
    for i in range(len(sums)):
        sums[i] = where(weights[i], min(1.0, weights[i] / (factor * sums[i])), 0.0)
    return sums


@subroutine
def _highest(vector: Block) -> Any:
    highest = vector[0]
    for i in range(len(vector)):
        highest = max(highest, vector[i])
    return highest


@subroutine
def _multiply(vector: Block, factor: Any) -> None:
    for i in range(len(vector)):
        vector[i] *= factor


@subroutine
def _step(
    plan: Block, kernel: Block, u: Block, v: Block, p: Block, q: Block, priced: bool, mass: Any, scalings: int
) -> Any:
    """Multiply the plan by the kernel, and rescale it. Returns the new u and v."""
    for i in range(len(u)):
        for k in range(len(v)):
            plan[i, k] *= kernel[i, k]
    common, follows_rows = spread(1.0, p), total(p) > total(q) if priced else 0.0
    for _ in range(scalings):
        _multiply(v, where(follows_rows, _highest(u), 1 / _highest(v)))
        sums = row_sums(plan, v)
        if not priced:
            carried, highest = 0.0, _highest(u)
            for i in range(len(u)):
                carried += u[i] / highest * sums[i]
            common = mass / carried
        u = _shrinking(p, sums, common)
        v = _shrinking(q, column_sums(plan, u), common)
    for i in range(len(u)):
        for k in range(len(v)):
            plan[i, k] *= u[i] * common * v[k]
    return u, v


@subroutine
def _feasible(reached: Block, p: Block, q: Block, priced: bool, mass: Any, noise: Any) -> Any:
    """A plan nearby that keeps the constraints, and its mass."""
    n, m = reached.shape
    one = spread(1.0, p)
    u = _shrinking(p, row_sums(reached, filled(p, m, 1.0)), one)
    v = _shrinking(q, column_sums(reached, u), one)
    plan, rows, columns, carried = empty(p, (n, m)), row_sums(reached, v), column_sums(reached, u), 0.0
    for i in range(n):
        carried += u[i] * rows[i]
    scale = one if priced else mass / max(carried, max(mass, noise))
    for i in range(n):
        u[i] *= scale
        rows[i] = max(p[i] - u[i] * rows[i], 0.0)
    for k in range(m):
        columns[k] = max(q[k] - scale * v[k] * columns[k], 0.0)
    missing = 0.0 if priced else max(mass - scale * carried, 0.0)
    _multiply(rows, missing / max(total(rows), noise) / max(total(columns), noise))
    for i in range(n):
        for k in range(m):
            plan[i, k] = reached[i, k] * u[i] * v[k] + rows[i] * columns[k]
    return plan, scale * carried + missing


@subroutine
def _move(
    plan: Block, gradient: Block, share: Any, change: Block, gaps: Block, back: Block, weight: float
) -> None:
    """The gradient is linear in the plan, so the G of the change, in both directions, updates it."""
    for i in range(plan.shape[0]):
        for k in range(plan.shape[1]):
            plan[i, k] += share * change[i, k]
            gradient[i, k] += share * weight * (gaps[i, k] + back[i, k])


@subroutine
def _descend(
    cost: Block,
    source: Block,
    target: Block,
    node_weight: float,
    p: Block,
    q: Block,
    priced: bool,
    amount: Any,
    given_epsilon: Any,
    outer: int,
    inner: int,
    scalings: int,
) -> Any:
    """The plan, the objective and the residual. Turn 0 moves all the way from an empty plan to the start."""
    n, m = cost.shape
    (source_back, source_directed), (target_back, target_directed) = _transposed(source), _transposed(target)
    most, price, weight = min(total(p), total(q)), amount if priced else 0.0, 1 - node_weight
    plan, reached, gradient, kernel = empty(p, (n, m)), empty(p, (n, m)), empty(p, (n, m)), empty(p, (n, m))
    real, density = outer_product(p, q), most / total(p) / total(q)
    for i in range(n):
        for k in range(m):
            cost[i, k] = gradient[i, k] = node_weight * cost[i, k]
            plan[i, k], reached[i, k] = 0.0, real[i, k] * density
    u, v, ones = filled(p, n, 0.0), filled(p, m, 0.0), filled(p, max(n, m), 1.0)
    safe, epsilon, mass, residual = most > SMALLEST_MASS, given_epsilon, 0.0, 0.0
    for turn in range(outer + 1):
        if turn:
            former, (lowest, highest) = epsilon, _extremes(gradient, real)
            if not anywhere(given_epsilon):
                epsilon = _default_epsilon(gradient, real, lowest, highest)
            offset, rate = 2 * price if priced else lowest, 1 / epsilon
            exponent = (max(abs(offset - lowest), abs(offset - highest)) + abs(price)) * rate
            safe *= exponent * inner < LARGEST_EXPONENT
            for scaling, weights in (u, p), (v, q):
                for i in range(len(weights)):
                    if turn == 1:
                        scaling[i] = where(weights[i], math.exp(-1 * price * rate), 0.0)
                    elif not anywhere(given_epsilon):
                        scaling[i] = scaling[i] ** (former * rate)
            for i in range(n):
                for k in range(m):
                    kernel[i, k] = where(real[i, k], math.exp((offset - gradient[i, k]) * rate), 0.0)
                    reached[i, k] = max(plan[i, k], SMALLEST_SHARE * most)
            for _ in range(inner):
                u, v = _step(
                    reached, kernel, u, v, p, q, priced, max(amount, SMALLEST_SHARE * most), scalings
                )
        (change, proposed), residual = _feasible(reached, p, q, priced, amount, ROUNDING * most), 0.0
        for i in range(n):
            for k in range(m):
                residual += abs(change[i, k] - plan[i, k]) + abs(reached[i, k] - change[i, k])
                change[i, k] -= plan[i, k]
        gaps = _gaps(source, target, change, ones)
        back = _gaps(source_back, target_back, change, ones) if source_directed or target_directed else gaps
        descent = max(2 * price * (proposed - mass) - inner_product(gradient, change), 0.0)
        curvature, noise = 2 * weight * inner_product(gaps, change), ROUNDING * epsilon * most
        best = (descent + noise) / (max(curvature, descent) + noise)
        share = LONGEST_MOVE * best if turn else spread(1.0, p)
        _move(plan, gradient, share, change, gaps, back, weight)
        mass += share * (proposed - mass)
    transport = (inner_product(cost, plan) + inner_product(gradient, plan)) / 2
    return plan, transport + price * (total(p) + total(q) - 2 * mass), where(safe, residual / most, math.nan)


@compiled
def solve_partial_batch(
    costs: np.ndarray,
    source_costs: np.ndarray,
    target_costs: np.ndarray,
    node_weight: float,
    source_weights: np.ndarray,
    target_weights: np.ndarray,
    priced: bool,
    amounts: np.ndarray,
    epsilons: np.ndarray,
    outer: int,
    inner: int,
    scalings: int,
    plans: np.ndarray,
    distances: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Fill the last three arrays. The weights are (B,1,n) and (B,1,m), and `amounts` are prices or masses.

    Zeros as `epsilons` stand for the default. The residual is NaN where a pair needs logarithms.
    """
    for first in range(0, len(costs), BYTES // amounts.itemsize):
        p, q = load(source_weights, first, amounts)[0], load(target_weights, first, amounts)[0]
        source, target = load(source_costs, first, amounts), load(target_costs, first, amounts)
        cost, amount = load(costs, first, amounts), gather(amounts, first, 0, amounts)
        epsilon = gather(epsilons, first, 0, amounts)
        plan, distance, residual = _descend(
            cost, source, target, node_weight, p, q, priced, amount, epsilon, outer, inner, scalings
        )
        store(plans, first, plan)
        scatter(distances, first, 0, distance)
        scatter(residuals, first, 0, residual)

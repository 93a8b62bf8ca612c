"""The proximal iteration as compiled loops, one unpadded pair at a time, in double precision."""

import numpy as np
from numba import njit

# Lets sums vectorise, while NaN and infinity keep their meaning.
compiled = njit(cache=True, fastmath={"reassoc", "contract", "arcp"}, error_model="numpy")

# exp(−708) is the smallest normal double; the scalings need room on top of the kernel's powers.
LARGEST_EXPONENT = 300.0


@compiled
def _block(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    block = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        for k in range(len(columns)):
            block[i, k] = matrix[rows[i], columns[k]]
    return block


@compiled
def _times_transpose(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(left)):
        for k in range(len(right)):
            total = 0.0
            for j in range(left.shape[1]):
                total += left[i, j] * right[k, j]
            out[i, k] = total


@compiled
def _mean_squares(matrix: np.ndarray) -> np.ndarray:
    means = np.zeros(len(matrix))
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            means[i] += matrix[i, j] ** 2 / len(matrix)
    return means


@compiled
def _exponentiate(cost: np.ndarray, epsilon: float) -> float:
    """Turn costs into exp(−cost/ε), up to a factor per row, which δ absorbs. Returns the largest exponent."""
    largest = 0.0
    for i in range(len(cost)):
        lowest = np.inf
        for k in range(cost.shape[1]):
            lowest = min(lowest, cost[i, k])
        for k in range(cost.shape[1]):
            exponent = (cost[i, k] - lowest) / epsilon
            largest = max(largest, exponent)
            cost[i, k] = np.exp(-exponent)
    return largest


@compiled
def _proximal_step(kernel: np.ndarray, plan: np.ndarray, sigma: np.ndarray, sums: np.ndarray) -> None:
    n, m = plan.shape
    for k in range(m):
        sums[k] = 0.0
    for i in range(n):
        total = 0.0
        for k in range(m):
            plan[i, k] *= kernel[i, k]
            total += plan[i, k] * sigma[k]
        delta = 1.0 / (n * total)
        for k in range(m):
            plan[i, k] *= delta
            sums[k] += plan[i, k]
    for k in range(m):
        sigma[k] = 1.0 / (m * sums[k])
    for i in range(n):
        for k in range(m):
            plan[i, k] *= sigma[k]


@compiled
def _make_feasible(plan: np.ndarray, before: np.ndarray) -> float:
    """Make the marginals exact. Returns the residual: their error plus the distance from `before`."""
    n, m = plan.shape
    row_lack, column_lack = np.empty(n), np.full(m, 1.0 / m)
    residual, lack = 0.0, 0.0
    for i in range(n):
        total = 0.0
        for k in range(m):
            total += plan[i, k]
            residual += abs(plan[i, k] - before[i, k])
        residual += abs(total - 1.0 / n)
        row_lack[i] = max(1.0 / n - total, 0.0)
        lack += row_lack[i]
        for k in range(m):
            plan[i, k] /= max(n * total, 1.0)
            column_lack[k] -= plan[i, k]
    for i in range(n):
        for k in range(m):
            plan[i, k] += row_lack[i] * max(column_lack[k], 0.0) / max(lack, 1e-16)
    return residual


@compiled
def solve_batch(
    costs: np.ndarray,
    source_costs: np.ndarray,
    target_costs: np.ndarray,
    edge_weight: float,
    row_masks: np.ndarray,
    column_masks: np.ndarray,
    epsilon: float,
    outer: int,
    inner: int,
    plans: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Fill `plans` and `residuals`; the residual is NaN where ε is too small to work without logarithms."""
    linear = source_costs.size == 0
    for pair in range(len(costs)):
        rows, columns = np.nonzero(row_masks[pair])[0], np.nonzero(column_masks[pair])[0]
        n, m = len(rows), len(columns)
        cost = _block(costs[pair], rows, columns)
        source = _block(source_costs[pair], rows[: 0 if linear else n], rows)
        target = _block(target_costs[pair], columns[: 0 if linear else m], columns)
        source_squares, target_squares = _mean_squares(source), _mean_squares(target)
        plan, kernel, half = np.full((n, m), 1.0 / (n * m)), cost.copy(), np.empty((m, n))
        before, sums, safe = plan.copy(), np.empty(m), True
        for _ in range(outer):
            if not linear:
                _times_transpose(target, plan, half)
                _times_transpose(source, half, kernel)
                for i in range(n):
                    for k in range(m):
                        structure = source_squares[i] + target_squares[k] - 2 * kernel[i, k]
                        kernel[i, k] = cost[i, k] + edge_weight * structure
            safe = _exponentiate(kernel, epsilon) * inner < LARGEST_EXPONENT
            if not safe:
                break
            before, plan, sigma = plan, np.ones((n, m)), np.ones(m)
            for step in range(inner):
                if linear and 0 < step == inner - 1:
                    before = plan.copy()
                _proximal_step(kernel, plan, sigma, sums)
        residuals[pair] = _make_feasible(plan, before) if safe else np.nan
        for i in range(n):
            for k in range(m):
                plans[pair, rows[i], columns[k]] = plan[i, k]

"""The proximal iteration as compiled loops, one unpadded pair at a time, in double precision."""

import numpy as np

from otgm.store.compilation import cached_njit

# Lets sums vectorise, while NaN and infinity keep their meaning.
compiled = cached_njit(fastmath={"reassoc", "contract", "arcp"}, error_model="numpy")

# exp(−708) is the smallest normal double; the scalings need room on top of the kernel's powers.
LARGEST_EXPONENT = 200.0


@compiled
def _places(mask: np.ndarray) -> np.ndarray:
    """Unsigned, which spares Numba the test for negative indices."""
    places, count = np.empty(len(mask), np.uint32), 0
    for place in range(len(mask)):
        places[count] = place
        count += mask[place]
    return places[:count]


@compiled
def _block(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    block = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        for k in range(len(columns)):
            block[i, k] = matrix[rows[i], columns[k]]
    return block


@compiled
def _constant_part(cost: np.ndarray, source: np.ndarray, target: np.ndarray, weight: float) -> None:
    """Add weight · (Cx² p 1ᵀ + 1 (Cy² q)ᵀ) to the cost. `target` comes transposed."""
    n, m = cost.shape
    target_squares = np.zeros(m)
    for j in range(m):
        for k in range(m):
            target_squares[k] += target[j, k] ** 2 / m
    for i in range(n):
        source_squares = 0.0
        for j in range(n):
            source_squares += source[i, j] ** 2 / n
        for k in range(m):
            cost[i, k] += weight * (source_squares + target_squares[k])


@compiled
def _exponentiate(costs: np.ndarray, epsilon: float) -> float:
    """Turn flat costs into exp(−cost/ε), up to a factor. Returns a bound on the exponents.

    The series for exp(x/1024), squared ten times, is good to 1e-12 and, unlike `np.exp`, vectorises.
    """
    lowest = highest = costs[0]
    for k in range(len(costs)):
        lowest, highest = min(lowest, costs[k]), max(highest, costs[k])
    for k in range(len(costs)):
        x, value = (lowest - costs[k]) / (1024 * epsilon), 1.0
        for order in range(12, 0, -1):
            value = 1.0 + value * (x / order)
        for _ in range(10):
            value *= value
        costs[k] = value
    return (highest - lowest) / epsilon


@compiled
def _proximal_steps(kernel: np.ndarray, steps: int, plan: np.ndarray) -> None:
    """After t steps the plan is diag(u) kernelᵗ diag(v), so only the power and the scalings are kept."""
    n, m = plan.shape
    power, factor = plan.reshape(n * m), kernel.reshape(n * m)
    u, v, ahead, sums = np.empty(n), np.ones(m), np.ones(m), np.empty(m)
    power[:] = 1.0
    for _ in range(steps):
        for k in range(n * m):
            power[k] *= factor[k]
        np.dot(plan, ahead, u)
        for i in range(n):
            u[i] = 1.0 / (n * u[i])
        np.dot(u, plan, sums)
        for k in range(m):
            scaling = 1.0 / (m * sums[k])
            v[k], ahead[k] = scaling, scaling * (scaling / v[k])  # the last σ starts the next step
    for i in range(n):
        for k in range(m):
            plan[i, k] *= u[i] * v[k]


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
        shrink = 1.0 / max(n * total, 1.0)
        for k in range(m):
            plan[i, k] *= shrink
            column_lack[k] -= plan[i, k]
    for i in range(n):
        for k in range(m):
            plan[i, k] += row_lack[i] * max(column_lack[k], 0.0) / max(lack, 1e-16)
    return residual


@compiled
def _linearise(
    constant: np.ndarray, source: np.ndarray, target: np.ndarray, weight: float, plan: np.ndarray
) -> np.ndarray:
    """constant − 2 weight · Cx T Cyᵀ. `target` comes transposed."""
    if not source.size:
        return constant.copy()
    cost = source @ (plan @ target)
    flat, fixed = cost.reshape(cost.size), constant.reshape(cost.size)
    for k in range(len(flat)):
        flat[k] = fixed[k] - 2 * weight * flat[k]
    return cost


@compiled
def solve_batch(
    costs: np.ndarray,
    source_costs: np.ndarray,
    target_costs: np.ndarray,
    edge_weight: float,
    row_masks: np.ndarray,
    column_masks: np.ndarray,
    epsilons: np.ndarray,
    outer: int,
    inner: int,
    plans: np.ndarray,
    distances: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Fill the last three arrays. The residual is NaN where ε is too small to work without logarithms."""
    linear = source_costs.size == 0
    for pair in range(len(costs)):
        rows, columns = _places(row_masks[pair]), _places(column_masks[pair])
        n, m = len(rows), len(columns)
        constant, source, target = _block(costs[pair], rows, columns), np.empty((0, 0)), np.empty((0, 0))
        if not linear:
            source, target = (
                _block(source_costs[pair], rows, rows),
                _block(target_costs[pair].T, columns, columns),
            )
            _constant_part(constant, source, target, edge_weight)
        plan, before, safe = np.full((n, m), 1.0 / (n * m)), np.full((n, m), 1.0 / (n * m)), True
        for _ in range(outer):
            kernel = _linearise(constant, source, target, edge_weight, plan)
            safe &= _exponentiate(kernel.reshape(n * m), epsilons[pair]) * inner < LARGEST_EXPONENT
            if linear and inner > 1:
                _proximal_steps(kernel, inner - 1, plan)
            before, plan = plan, before
            _proximal_steps(kernel, inner, plan)
        residuals[pair] = _make_feasible(plan, before) if safe else np.nan
        cost, distance = _linearise(constant, source, target, edge_weight, plan), 0.0
        for i in range(n):
            for k in range(m):
                plans[pair, rows[i], columns[k]] = plan[i, k]
                distance += cost[i, k] * plan[i, k]
        distances[pair] = distance

"""The proximal iteration behind every transport distance: in torch, or handed to its compiled twin."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from otgm.errors import OtgmError
from otgm.transport.padding import as_array, as_floats
from otgm.transport.proximal_cpu import solve_batch

Solution = tuple[Tensor, Tensor, Tensor]  # plans (B,n,m), distances (B,), residuals (B,)


@dataclass(frozen=True)
class Schedule:
    """`outer` linearisations, each followed by `inner` proximal steps of size 1/`epsilon`.

    A step rescales the rows and the columns `scalings` times. An `epsilon` of None follows the costs.
    """

    epsilon: float | None
    outer: int
    inner: int
    scalings: int

    def __post_init__(self) -> None:
        if self.epsilon is not None and not 0 < self.epsilon < math.inf:
            raise OtgmError(f"epsilon must be a positive number, not {self.epsilon}.")
        if (fewest := min(self.outer, self.inner, self.scalings)) < 1:
            raise OtgmError(f"A solver needs at least one iteration, not {fewest}.")


@dataclass(frozen=True)
class Problem:
    """min_T ⟨cost + edge_weight · G(T), T⟩. `structure` holds Cx and Cy, or None if there is no G.

    `weights` holds the nodes' weights (B,n) and (B,m), which are 0 off the masks, or None if all are equal.
    """

    cost: Tensor
    structure: tuple[Tensor, Tensor] | None
    edge_weight: float
    rows: Tensor
    columns: Tensor
    weights: tuple[Tensor, Tensor] | None

    @cached_property
    def marginals(self) -> tuple[Tensor, Tensor]:
        """p (B,n,1) and q (B,1,m)."""
        rows, columns = (side.to(self.cost.dtype) for side in self.weights or (self.rows, self.columns))
        return (rows / rows.sum(1, keepdim=True))[:, :, None], (columns / columns.sum(1, keepdim=True))[
            :, None
        ]

    def linearised(self, plan: Tensor) -> Tensor:
        """cost + edge_weight · G(T), where G(T) = Cx² p 1ᵀ + 1 (Cy² q)ᵀ − 2 Cx T Cyᵀ."""
        if self.structure is None:
            return self.cost
        (source, target), (p, q) = self.structure, self.marginals
        constant = (source.square() * p.mT).sum(2)[:, :, None] + (target.square() * q).sum(2)[:, None]
        return self.cost + self.edge_weight * torch.baddbmm(constant, source @ plan, target.mT, alpha=-2)

    def distance(self, plan: Tensor) -> Tensor:
        return (self.linearised(plan) * plan).sum((1, 2))

    def select(self, pairs: Tensor | slice) -> "Problem":
        """Some of the pairs, in double precision."""
        structure = self.structure and (self.structure[0][pairs].double(), self.structure[1][pairs].double())
        weights = self.weights and (self.weights[0][pairs], self.weights[1][pairs])
        return Problem(
            self.cost[pairs].double(),
            structure,
            self.edge_weight,
            self.rows[pairs],
            self.columns[pairs],
            weights,
        )


def solve_in_logs(problem: Problem, schedule: Schedule, epsilon: Tensor) -> Solution:
    """Differentiable, for any device and any ε (B,)."""
    p, q = problem.marginals
    real = p * q > 0
    # Padding trades only with padding, in logs that stay finite, and is zeroed at the end.
    log_p, log_q = torch.where(p > 0, p, 1).log(), torch.where(q > 0, q, 1).log()
    log_zero = torch.finfo(p.dtype).min / 4

    def normalised(logits: Tensor, axis: int, log_mass: Tensor) -> Tensor:
        return logits.masked_fill(~real, log_zero).log_softmax(axis) + log_mass

    plan = before = p * q
    for _ in range(schedule.outer):
        log_kernel = -problem.linearised(plan) / epsilon.to(p.dtype)[:, None, None]
        log_plan, log_sigma, before = torch.zeros_like(plan), torch.zeros_like(q), plan
        for step in range(schedule.inner):
            if problem.structure is None and step:
                before = log_plan.exp() * real
            for _ in range(schedule.scalings):
                row_scaled = normalised(log_kernel + log_plan + log_sigma, 2, log_p) - log_sigma
                log_sigma = (log_q - row_scaled.masked_fill(~real, log_zero).logsumexp(1, keepdim=True)) * (
                    q > 0
                )
            log_plan = normalised(row_scaled, 1, log_q).masked_fill(~real, 0)
        plan = log_plan.exp() * real
    residual = (plan - before).abs().sum((1, 2)) + (plan.sum(2, keepdim=True) - p).abs().sum((1, 2))
    plan = _made_feasible(plan, p, q)
    return plan, problem.distance(plan), residual.detach()


def _made_feasible(plan: Tensor, p: Tensor, q: Tensor) -> Tensor:
    """Shrink the rows that hold too much, then spread the missing mass (Altschuler et al., 2017)."""
    limit = torch.where(p > 0, p, 1)
    plan = plan * (limit / torch.maximum(plan.sum(2, keepdim=True), limit))
    row_lack = (p - plan.sum(2, keepdim=True)).clamp(min=0)
    column_lack = (q - plan.sum(1, keepdim=True)).clamp(min=0)
    return plan + row_lack * column_lack / row_lack.sum(1, keepdim=True).clamp(min=torch.finfo(p.dtype).eps)


def solve_compiled(problem: Problem, schedule: Schedule, epsilon: Tensor) -> Solution:
    """`solve_in_logs` without gradients, on a CPU. Only pairs whose kernel could underflow need the logs."""
    cost = as_floats(problem.cost)
    source, target = (
        map(as_floats, problem.structure) if problem.structure else (np.empty((0, 0, 0), cost.dtype),) * 2
    )
    arrays = (
        np.zeros(cost.shape, cost.dtype),
        np.empty(len(cost), cost.dtype),
        np.empty(len(cost), cost.dtype),
    )
    masks = as_array(problem.rows), as_array(problem.columns)
    steps = as_array(epsilon), schedule.outer, schedule.inner
    solve_batch(cost, source, target, float(problem.edge_weight), *masks, *steps, *arrays)
    plan, distance, residual = map(torch.from_numpy, arrays)
    if not np.isfinite(arrays[2]).all():
        sharp = ~residual.isfinite()
        solution = solve_in_logs(problem.select(sharp), schedule, epsilon[sharp])
        plan[sharp], distance[sharp], residual[sharp] = (part.to(plan.dtype) for part in solution)
    return plan, distance, residual

"""The proximal iteration behind fixed steps of transport: in torch, or handed to its compiled twin."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from otgm.errors import OtgmError
from otgm.transport.arrays import as_array
from otgm.transport.checks import asks_for_steps, maybe_any, require_count
from otgm.transport.lanes import LOWEST_EXPONENT
from otgm.transport.proximal_cpu import SKEW, solve_batch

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

    def changed(self, **options: Any) -> "Schedule | None":
        """This schedule with a caller's options, or None if they leave the problem to the exact solver."""
        if not asks_for_steps(options):
            return None
        counts = {"outer": self.outer, "inner": self.inner, "scalings": self.scalings}
        for name in "iterations", *counts:
            if options.get(name) is not None:
                require_count(name, options[name], 1)
                counts["inner" if name == "iterations" else name] = int(options[name])
        return Schedule(options["epsilon"], **counts)


@dataclass(frozen=True)
class Problem:
    """min_T ⟨λC + (1−λ)G(T), T⟩. `structure` holds Cx and Cy, or None if there is no G and λ is 1.

    `weights` holds the nodes' weights (B,n) and (B,m), which are 0 off the masks, or None if all are equal.
    `forbids` says that C holds +∞, which the iteration itself cannot take.
    """

    cost: Tensor
    structure: tuple[Tensor, Tensor] | None
    node_weight: float
    rows: Tensor
    columns: Tensor
    weights: tuple[Tensor, Tensor] | None
    forbids: bool = False

    @cached_property
    def marginals(self) -> tuple[Tensor, Tensor]:
        """p (B,n,1) and q (B,1,m)."""
        sides = (side.to(self.cost.dtype) for side in self.weights or (self.rows, self.columns))
        p, q = (side / side.sum(1, keepdim=True) for side in sides)
        return p[:, :, None], q[:, None]

    def linearised(self, plan: Tensor) -> Tensor:
        """λC + (1−λ)G(T), where G(T) = Cx² p 1ᵀ + 1 (Cy² q)ᵀ − 2 Cx T Cyᵀ."""
        if self.structure is None:
            return self.cost
        (source, target), (p, q) = self.structure, self.marginals
        constant = (source.square() * p.mT).sum(2)[:, :, None] + (target.square() * q).sum(2)[:, None]
        gaps = torch.baddbmm(constant, source @ plan, target.mT, alpha=-2)
        return self.node_weight * self.cost + (1 - self.node_weight) * gaps

    @cached_property
    def directed(self) -> Tensor:
        """(B,1,1): whether either graph is."""
        directed = self.rows.new_zeros(len(self.rows), 1, 1)
        for graph in self.structure or ():
            graph = graph.detach()
            skew, longest = (each.abs().amax((1, 2), keepdim=True) for each in (graph - graph.mT, graph))
            directed = directed | (skew > SKEW * longest)
        return directed

    def step_cost(self, plan: Tensor) -> Tensor:
        """`linearised`, but for a directed pair G(T) counts incoming edges like outgoing ones."""
        along = self.linearised(plan)
        if self.structure is None or not maybe_any(self.directed):
            return along
        against = replace(self, structure=(self.structure[0].mT, self.structure[1].mT)).linearised(plan)
        return torch.where(self.directed, (along + against) / 2, along)

    def distance(self, plan: Tensor) -> Tensor:
        return (self.linearised(plan) * plan).sum((1, 2))

    def select(self, pairs: Tensor | slice) -> "Problem":
        """Some of the pairs, in double precision."""
        structure = self.structure and (self.structure[0][pairs].double(), self.structure[1][pairs].double())
        weights = self.weights and (self.weights[0][pairs], self.weights[1][pairs])
        return Problem(
            self.cost[pairs].double(),
            structure,
            self.node_weight,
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
        log_kernel = -problem.step_cost(plan) / epsilon.to(p.dtype)[:, None, None]
        log_plan, log_sigma, before = torch.zeros_like(plan), torch.zeros_like(q), plan
        for step in range(schedule.inner):
            if problem.structure is None and step:
                before = log_plan.exp() * real
            for _ in range(schedule.scalings):
                row_scaled = normalised(log_kernel + log_plan + log_sigma, 2, log_p) - log_sigma
                sums = row_scaled.masked_fill(~real, log_zero).logsumexp(1, keepdim=True)
                log_sigma = (log_q - sums) * (q > 0)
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
    """`solve_in_logs` without gradients, on a CPU.

    A pair that outruns single precision is solved again in double, and one that outruns that, in logarithms.
    So is a pair of directed graphs.
    """
    costs = map(as_array, (problem.cost, *(problem.structure or [problem.cost[:, :0, :0]] * 2)))
    weights = map(as_array, problem.weights or (problem.rows, problem.columns))
    arrays = take_compiled_steps(
        tuple(costs), problem.node_weight, tuple(weights), as_array(epsilon), schedule
    )
    retry = solve_in_logs if problem.cost.dtype == torch.float64 else solve_compiled
    return completed(arrays, lambda rest: retry(problem.select(rest), schedule, epsilon[rest]))


def take_compiled_steps(
    costs: tuple[np.ndarray, ...],
    node_weight: float,
    weights: tuple[np.ndarray, ...],
    epsilon: np.ndarray,
    schedule: Schedule,
) -> tuple[np.ndarray, ...]:
    """Plans, distances and residuals from C, Cx and Cy, and from p and q at any scale. See `solve_batch`."""
    pairs, dtype = len(costs[0]), costs[0].dtype
    p, q = (side.astype(dtype)[:, None] for side in weights)
    with np.errstate(over="ignore"):  # such a pair is solved again in double precision
        steps = epsilon.astype(dtype), schedule.outer, schedule.inner, schedule.scalings
    limits = float(np.finfo(dtype).eps), math.exp(LOWEST_EXPONENT[8 * dtype.itemsize])
    arrays = np.empty_like(costs[0]), np.empty(pairs, dtype), np.empty(pairs, dtype)
    solve_batch(*costs, float(node_weight), p, q, *steps, *limits, *arrays)
    return arrays


def completed(arrays: tuple[np.ndarray, ...], solve_rest: Callable[[Tensor], Solution]) -> Solution:
    """What compiled code found, with the answers of `solve_rest` for the pairs on which it gave up."""
    plan, distance, residual = map(torch.from_numpy, arrays)
    if not (solved := np.isfinite(arrays[1]) & np.isfinite(arrays[2])).all():
        rest = torch.from_numpy(~solved)
        for whole, part in zip((plan, distance, residual), solve_rest(rest), strict=True):
            whole[rest] = part.to(whole.dtype)
    return plan, distance, residual

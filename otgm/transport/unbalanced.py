"""Fused Gromov-Wasserstein in which a node may stay single: partial and unbalanced transport.

Both minimise ⟨λC + (1−λ)G(T), T⟩ + R(T), where G(T)_ik = Σ_jl (Cx_ij − Cy_kl)² T_jl and R says what
it costs to miss the weights p and q. Nodes weigh 1 unless weights are given, so T_ik is the share of
the match i→k. `distance` is the whole objective, R included.
"""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from otgm.errors import OtgmError
from otgm.transport.distances import TOLERANCE, Transport, checked_structure, require_node_weight
from otgm.transport.padding import (
    checked,
    node_masks,
    node_weights,
    per_pair,
    refuse_empty,
    refuse_overflow,
    refuse_pairs,
)
from otgm.transport.precision import at_full_precision, float_type
from otgm.transport.proximal import Schedule
from otgm.transport.step_size import refuse_underflow, unbalanced_epsilon

# The floor under a plan's entries before their logarithm: an entry can always grow back.
SMALLEST_SHARE = 1e-18
# A round keeps a part of the last plan, so that an early, poor gradient cannot wipe out a good match.
LONGEST_MOVE = 0.9

Scalings = tuple[Tensor, Tensor, Tensor | float]


@at_full_precision
def partial_fused_gromov_wasserstein(
    cost: Tensor,
    source_cost: Tensor,
    target_cost: Tensor,
    source_mask: Tensor | None = None,
    target_mask: Tensor | None = None,
    *,
    mass: float | Tensor | None = None,
    price: float | Tensor | None = None,
    node_weight: float = 0.5,
    source_weights: Tensor | None = None,
    target_weights: Tensor | None = None,
    epsilon: float | None = None,
    outer: int = 10,
    inner: int = 5,
    scalings: int = 2,
    detach_plan: bool = True,
) -> Transport:
    """min_T ⟨λC + (1−λ)G(T), T⟩ over T1 ≤ p and Tᵀ1 ≤ q, for C (B,n,m), Cx (B,n,n) and Cy (B,m,m).

    Give one of these, as a number or (B,). `mass` fixes ΣT. `price` is what a unit of weight pays for
    staying single, which adds price · (Σp + Σq − 2ΣT) to the objective.
    """
    problem = _problem(
        (cost, source_cost, target_cost),
        source_mask,
        target_mask,
        source_weights,
        target_weights,
        node_weight,
    )
    rule: Rule
    if price is not None and mass is None:
        rule = Priced(problem, per_pair("price", price, problem.cost))
    elif mass is not None and price is None:
        mass, most = per_pair("mass", mass, problem.cost), problem.most_mass
        refuse_pairs(
            ((mass < 0) | (mass > most * (1 + 1e-5))).flatten(),
            "cannot carry that mass: it must lie between 0 and the weight of the lighter graph",
        )
        rule = FixedMass(problem, torch.minimum(mass, most))
    else:
        raise OtgmError("Partial transport needs either `mass` or `price`, and not both.")
    return _solve(problem, rule, Schedule(epsilon, outer, inner, scalings), detach_plan)


@at_full_precision
def unbalanced_fused_gromov_wasserstein(
    cost: Tensor,
    source_cost: Tensor,
    target_cost: Tensor,
    source_mask: Tensor | None = None,
    target_mask: Tensor | None = None,
    *,
    penalty: float | Tensor = 1.0,
    node_weight: float = 0.5,
    source_weights: Tensor | None = None,
    target_weights: Tensor | None = None,
    epsilon: float | None = None,
    outer: int = 10,
    inner: int = 5,
    scalings: int = 2,
    detach_plan: bool = True,
) -> Transport:
    """min_T ⟨λC + (1−λ)G(T), T⟩ + ρ KL(T1|p) + ρ KL(Tᵀ1|q) over T ≥ 0; ρ = `penalty`, a number or (B,).

    KL(a|b) = Σ a log(a/b) − a + b. Shapes: C (B,n,m), Cx (B,n,n), Cy (B,m,m).
    """
    problem = _problem(
        (cost, source_cost, target_cost),
        source_mask,
        target_mask,
        source_weights,
        target_weights,
        node_weight,
    )
    penalty = per_pair("penalty", penalty, problem.cost)
    refuse_pairs((penalty <= 0).flatten(), "has a penalty that is not positive")
    return _solve(
        problem, Penalised(problem, penalty), Schedule(epsilon, outer, inner, scalings), detach_plan
    )


def _total(matrices: Tensor) -> Tensor:
    return matrices.sum((1, 2), keepdim=True)


def _log(weights: Tensor) -> Tensor:
    """0 in the padding."""
    return torch.where(weights > 0, weights, 1).log()


def _highest(scaling: Tensor, weights: Tensor) -> Tensor:
    return scaling.masked_fill(weights == 0, -torch.inf).amax((1, 2), keepdim=True)


def _gaps(source: Tensor, target: Tensor, plan: Tensor) -> Tensor:
    """G(T) = Cx² T1 1ᵀ + 1 (Cy² Tᵀ1)ᵀ − 2 Cx T Cyᵀ: the constant follows T's own marginals."""
    constant = source.square() @ plan.sum(2, keepdim=True) + plan.sum(1, keepdim=True) @ target.square().mT
    return torch.baddbmm(constant, source @ plan, target.mT, alpha=-2)


@dataclass(frozen=True)
class FusedProblem:
    """⟨cost + edge_weight · G(T), T⟩, with weights p (B,n,1) and q (B,1,m) that are 0 in the padding."""

    cost: Tensor
    source: Tensor
    target: Tensor
    edge_weight: float
    p: Tensor
    q: Tensor
    result_type: torch.dtype

    @property
    def most_mass(self) -> Tensor:
        return torch.minimum(_total(self.p), _total(self.q))

    def quadratic(self, plan: Tensor) -> Tensor:
        return self.edge_weight * _total(_gaps(self.source, self.target, plan) * plan)

    def gradient(self, plan: Tensor) -> Tensor:
        both_ways = _gaps(self.source, self.target, plan) + _gaps(self.source.mT, self.target.mT, plan)
        return self.cost + self.edge_weight * both_ways


class Rule(Protocol):
    """How a plan may miss its marginals. Numbers for each pair have shape (B,1,1)."""

    def charge(self, plan: Tensor) -> Tensor:
        """R(T)."""

    def scaling(self, balanced: Tensor, epsilon: Tensor) -> Tensor:
        """One side's log scaling, given the one that would make its sums exact."""

    def recentred(self, log_plan: Tensor, u: Tensor, v: Tensor, epsilon: Tensor) -> Scalings:
        """The log scalings of rows and columns, each shifted by its best constant, and one for all entries.

        Rescaling the sides in turn would take thousands of steps to find these shifts.
        """

    def feasible(self, plan: Tensor) -> Tensor:
        """A plan nearby that keeps the constraints."""


def _capped(plan: Tensor, problem: FusedProblem) -> Tensor:
    for axis, weights in ((2, problem.p), (1, problem.q)):
        limit = torch.where(weights > 0, weights, 1)
        plan = plan * (limit / torch.maximum(plan.sum(axis, keepdim=True), limit))
    return plan


@dataclass(frozen=True)
class Priced:
    problem: FusedProblem
    price: Tensor

    def charge(self, plan: Tensor) -> Tensor:
        return self.price * (_total(self.problem.p) + _total(self.problem.q) - 2 * _total(plan))

    def scaling(self, balanced: Tensor, epsilon: Tensor) -> Tensor:
        return torch.minimum(balanced, self.price / epsilon)

    def recentred(self, log_plan: Tensor, u: Tensor, v: Tensor, epsilon: Tensor) -> Scalings:
        p, q, cap = self.problem.p, self.problem.q, self.price / epsilon
        shift = torch.where(_total(p) > _total(q), cap - _highest(u, p), _highest(v, q) - cap)
        return u + shift, v - shift, 0.0

    def feasible(self, plan: Tensor) -> Tensor:
        return _capped(plan, self.problem)


@dataclass(frozen=True)
class FixedMass:
    problem: FusedProblem
    mass: Tensor

    def charge(self, plan: Tensor) -> Tensor:
        return torch.zeros_like(self.mass)

    def scaling(self, balanced: Tensor, epsilon: Tensor) -> Tensor:
        return balanced.clamp(max=0)

    def recentred(self, log_plan: Tensor, u: Tensor, v: Tensor, epsilon: Tensor) -> Scalings:
        u, v = u - _highest(u, self.problem.p), v - _highest(v, self.problem.q)
        mass = torch.maximum(self.mass, SMALLEST_SHARE * self.problem.most_mass)
        return u, v, mass.log() - (log_plan + u + v).logsumexp((1, 2), keepdim=True)

    def feasible(self, plan: Tensor) -> Tensor:
        """Cap the sums, then spread the missing mass over the rows and columns that have room."""
        noise = torch.finfo(plan.dtype).eps * self.problem.most_mass
        plan = _capped(plan, self.problem)
        plan = plan * (self.mass / torch.maximum(_total(plan), torch.maximum(self.mass, noise)))
        rows = (self.problem.p - plan.sum(2, keepdim=True)).clamp(min=0)
        columns = (self.problem.q - plan.sum(1, keepdim=True)).clamp(min=0)
        room = rows / torch.maximum(_total(rows), noise) * (columns / torch.maximum(_total(columns), noise))
        return plan + (self.mass - _total(plan)).clamp(min=0) * room


@dataclass(frozen=True)
class Penalised:
    problem: FusedProblem
    penalty: Tensor

    def charge(self, plan: Tensor) -> Tensor:
        divergence = torch.zeros_like(self.penalty)
        for axis, weights in ((2, self.problem.p), (1, self.problem.q)):
            sums = plan.sum(axis, keepdim=True)
            ratio = (sums / torch.where(weights > 0, weights, 1)).clamp(min=SMALLEST_SHARE)
            divergence = divergence + _total(sums * ratio.log() - sums + weights)
        return self.penalty * divergence

    def scaling(self, balanced: Tensor, epsilon: Tensor) -> Tensor:
        return balanced * (self.penalty / (self.penalty + epsilon))

    def recentred(self, log_plan: Tensor, u: Tensor, v: Tensor, epsilon: Tensor) -> Scalings:
        """Gives both sides the same mass (Séjourné et al., 2022)."""
        rows, columns = (
            (_log(weights) - scaling * (epsilon / self.penalty))
            .masked_fill(weights == 0, -torch.inf)
            .logsumexp((1, 2), keepdim=True)
            for weights, scaling in ((self.problem.p, u), (self.problem.q, v))
        )
        shift = (rows - columns) * self.penalty / (2 * epsilon)
        return u + shift, v - shift, 0.0

    def feasible(self, plan: Tensor) -> Tensor:
        return plan


def _problem(
    costs: tuple[Tensor, Tensor, Tensor],
    source_mask: Tensor | None,
    target_mask: Tensor | None,
    source_weights: Tensor | None,
    target_weights: Tensor | None,
    node_weight: float,
) -> FusedProblem:
    require_node_weight(node_weight)
    rows, columns = node_masks(costs[0], source_mask, target_mask)
    # The scalings reach price/ε and cancel each other, which single precision would not survive.
    result_type, dtype = float_type(*costs), torch.float64
    p = node_weights("source weights", source_weights, rows, dtype)
    q = node_weights("target weights", target_weights, columns, dtype)
    refuse_empty(p > 0, q > 0)
    cost = checked("cost", costs[0].to(dtype), rows, columns)
    source, target = checked_structure(costs[1].to(dtype), costs[2].to(dtype), rows, columns)
    refuse_underflow(node_weight * cost, source, target)
    return FusedProblem(
        node_weight * cost, source, target, 1 - node_weight, p[:, :, None], q[:, None], result_type
    )


def _solve(problem: FusedProblem, rule: Rule, schedule: Schedule, detach_plan: bool) -> Transport:
    with torch.set_grad_enabled(torch.is_grad_enabled() and not detach_plan):
        plan, residual = _descend(problem, rule, schedule)
    distance = (_total(problem.cost * plan) + problem.quadratic(plan) + rule.charge(plan)).flatten()
    distance = distance.to(problem.result_type)
    refuse_overflow(distance)
    return Transport(plan.to(problem.result_type), distance, residual.flatten() < TOLERANCE)


def _descend(problem: FusedProblem, rule: Rule, schedule: Schedule) -> tuple[Tensor, Tensor]:
    """The plan, and its last proposed change and infeasibility as a share of the most that it could carry.

    A round takes proximal steps from the current plan on the objective's gradient, and moves towards
    their result as far as the objective falls. Whole moves would make the mass swing: a heavy plan has
    a large G(T), which empties it, and an empty one has none.
    """
    p, q, most = problem.p, problem.q, problem.most_mass
    real, limits = (p > 0) & (q > 0), torch.finfo(p.dtype)
    log_p, log_q = _log(p), _log(q)
    plan = rule.feasible(p / _total(p) * (q / _total(q)) * most)
    u, v, epsilon = torch.zeros_like(p), torch.zeros_like(q), torch.zeros_like(most)
    for _ in range(schedule.outer):
        gradient = problem.gradient(plan)
        former, epsilon = epsilon, _step_size(gradient, real, schedule.epsilon)
        u, v = u * (former / epsilon), v * (former / epsilon)
        log_kernel = -gradient / epsilon
        log_plan = torch.maximum(plan, SMALLEST_SHARE * most).log()
        for _ in range(schedule.inner):
            log_plan = (log_plan + log_kernel).masked_fill(~real, limits.min / 8)
            for _ in range(schedule.scalings):
                u, v, common = rule.recentred(log_plan, u, v, epsilon)
                sums = (log_plan + (v + common)).logsumexp(2, keepdim=True)
                u = rule.scaling((log_p - sums) * (p > 0), epsilon)
                sums = (log_plan + (u + common)).logsumexp(1, keepdim=True)
                v = rule.scaling((log_q - sums) * (q > 0), epsilon)
            log_plan = log_plan + (u + common) + v
        reached = log_plan.exp()
        proposal = rule.feasible(reached)
        change = proposal - plan
        # R is convex, so its chord bounds it, and the bound on the objective is a parabola.
        descent = (rule.charge(plan) - rule.charge(proposal) - _total(gradient * change)).clamp(min=0)
        noise = limits.eps * epsilon * most
        share = (descent + noise) / (torch.maximum(2 * problem.quadratic(change), descent) + noise)
        plan = torch.lerp(plan, proposal, LONGEST_MOVE * share)
    rounding = limits.eps * (_highest(u.abs(), p) + _highest(v.abs(), q))  # matters at an enormous price
    return plan, (_total(change.abs() + (reached - proposal).abs()) / most + rounding).detach()


def _step_size(gradient: Tensor, real: Tensor, epsilon: float | None) -> Tensor:
    if epsilon is None:
        return unbalanced_epsilon(gradient, real)[:, None, None]
    return per_pair("epsilon", epsilon, gradient)

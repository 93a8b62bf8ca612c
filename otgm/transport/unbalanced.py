"""Unbalanced fused Gromov-Wasserstein: a node pays a penalty for taking more or less than its weight."""

import torch
from torch import Tensor

from otgm.transport.descent import (
    SMALLEST_SHARE,
    Rule,
    Scalings,
    fused_problem,
    log_weights,
    solve_in_torch,
    total,
)
from otgm.transport.distances import Transport
from otgm.transport.padding import per_pair
from otgm.transport.precision import at_full_precision
from otgm.transport.proximal import Schedule
from otgm.transport.refusals import refuse_pairs, with_one_wait


@with_one_wait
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
    costs = cost, source_cost, target_cost
    problem = fused_problem(costs, source_mask, target_mask, source_weights, target_weights, node_weight)
    penalty = per_pair("penalty", penalty, problem.p)
    refuse_pairs((penalty <= 0).flatten(), "has a penalty that is not positive")
    return solve_in_torch(Penalised(problem, penalty), Schedule(epsilon, outer, inner, scalings), detach_plan)


class Penalised(Rule):
    """The amount is the penalty."""

    def charge(self, plan: Tensor) -> Tensor:
        divergence = torch.zeros_like(self.amount)
        for axis, weights in ((2, self.problem.p), (1, self.problem.q)):
            sums = plan.sum(axis, keepdim=True)
            ratio = (sums / torch.where(weights > 0, weights, 1)).clamp(min=SMALLEST_SHARE)
            divergence = divergence + total(sums * ratio.log() - sums + weights)
        return self.amount * divergence

    def scaling(self, balanced: Tensor, epsilon: Tensor) -> Tensor:
        return balanced * (self.amount / (self.amount + epsilon))

    def recentred(self, log_plan: Tensor, u: Tensor, v: Tensor, epsilon: Tensor) -> Scalings:
        """Gives both sides the same mass (Séjourné et al., 2022)."""
        rows, columns = (
            (log_weights(weights) - scaling * (epsilon / self.amount))
            .masked_fill(weights == 0, -torch.inf)
            .logsumexp((1, 2), keepdim=True)
            for weights, scaling in ((self.problem.p, u), (self.problem.q, v))
        )
        shift = (rows - columns) * self.amount / (2 * epsilon)
        return u + shift, v - shift, 0.0

    def feasible(self, plan: Tensor) -> Tensor:
        return plan

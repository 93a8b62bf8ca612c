"""Wasserstein, Gromov-Wasserstein and fused distances between graphs with uniform node weights.

These are Algorithms 1 to 3 of the OTGM appendix, after Graph Optimal Transport (Chen et al., 2020).
Masks (B,n) and (B,m) mark the real nodes. With `detach_plan`, a distance is differentiable in the
costs at the fixed plan; without it, gradients also pass through the iterations.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from otgm.errors import OtgmError
from otgm.transport.padding import checked, node_mask, node_masks, refuse_pairs
from otgm.transport.proximal import Problem, Schedule, solve_compiled, solve_in_logs

TOLERANCE = 1e-3


@dataclass(frozen=True)
class Transport:
    """`plan` (B,n,m) has row sums 1/n, column sums 1/m and zeros in its padding. `distance` (B,) is its cost.

    `converged` (B,) says that the last iteration's change and the error of the marginals, before they
    were made exact, came to less than 0.1% of the mass.
    """

    plan: Tensor
    distance: Tensor
    converged: Tensor


def cosine_cost(x: Tensor, y: Tensor) -> Tensor:
    """C_ik = 1 − cos(x_i, y_k). Shapes (B,n,d), (B,m,d) -> (B,n,m)."""
    return 1 - normalize(x, dim=-1) @ normalize(y, dim=-1).mT


def wasserstein(
    cost: Tensor,
    source_mask: Tensor | None = None,
    target_mask: Tensor | None = None,
    *,
    epsilon: float = 0.5,
    iterations: int = 30,
    detach_plan: bool = True,
) -> Transport:
    """min_T ⟨C,T⟩ for C = `cost` (B,n,m), by proximal steps T ← diag(δ) (exp(−C/ε) ⊙ T) diag(σ)."""
    rows, columns = node_masks(cost, source_mask, target_mask)
    problem = Problem(checked("cost", cost, rows, columns), None, 0.0, rows, columns)
    return _solve(problem, Schedule(epsilon, 1, iterations), detach_plan)


def gromov_wasserstein(
    source_cost: Tensor,
    target_cost: Tensor,
    source_mask: Tensor | None = None,
    target_mask: Tensor | None = None,
    *,
    epsilon: float = 0.5,
    outer: int = 5,
    inner: int = 5,
    detach_plan: bool = True,
) -> Transport:
    """min_T ⟨G(T),T⟩ with G(T)_ik = Σ_jl (Cx_ij − Cy_kl)² T_jl, for Cx (B,n,n) and Cy (B,m,m).

    From T = pqᵀ, each of `outer` rounds takes `inner` proximal steps on the cost G(T).
    """
    rows = node_mask("source mask", source_mask, source_cost, 1)
    columns = node_mask("target mask", target_mask, target_cost, 1)
    structure = _structure(source_cost, target_cost, rows, columns)
    no_cost = source_cost.new_zeros(*rows.shape, columns.shape[1])
    return _solve(
        Problem(no_cost, structure, 1.0, rows, columns), Schedule(epsilon, outer, inner), detach_plan
    )


def fused_gromov_wasserstein(
    cost: Tensor,
    source_cost: Tensor,
    target_cost: Tensor,
    source_mask: Tensor | None = None,
    target_mask: Tensor | None = None,
    *,
    node_weight: float = 0.5,
    shared_plan: bool = True,
    epsilon: float = 0.5,
    outer: int = 5,
    inner: int = 5,
    detach_plan: bool = True,
) -> Transport:
    """min_T ⟨λC + (1−λ)G(T), T⟩ with λ = `node_weight`; C and G are those of the two functions above.

    Without `shared_plan`, each term gets its own plan from `outer` × `inner` proximal steps, and both
    the distance and the plan are the λ-mix of the two.
    """
    if not 0 <= node_weight <= 1:
        raise OtgmError(f"node_weight must lie between 0 and 1, not {node_weight}.")
    rows, columns = node_masks(cost, source_mask, target_mask)
    cost, structure = (
        checked("cost", cost, rows, columns),
        _structure(source_cost, target_cost, rows, columns),
    )
    schedule = Schedule(epsilon, outer, inner)
    if shared_plan:
        return _solve(
            Problem(node_weight * cost, structure, 1 - node_weight, rows, columns), schedule, detach_plan
        )
    nodes = _solve(Problem(cost, None, 0.0, rows, columns), Schedule(epsilon, 1, outer * inner), detach_plan)
    edges = _solve(Problem(torch.zeros_like(cost), structure, 1.0, rows, columns), schedule, detach_plan)
    return Transport(
        torch.lerp(edges.plan, nodes.plan, float(node_weight)),
        torch.lerp(edges.distance, nodes.distance, float(node_weight)),
        edges.converged & nodes.converged,
    )


def _structure(source: Tensor, target: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    if len(rows) != len(columns):
        raise OtgmError(f"The batch has {len(rows)} source graphs but {len(columns)} target graphs.")
    return checked("source cost", source, rows, rows), checked("target cost", target, columns, columns)


def _solve(problem: Problem, schedule: Schedule, detach_plan: bool) -> Transport:
    refuse_pairs(~(problem.rows.any(1) & problem.columns.any(1)), "has a graph without nodes")
    costs = problem.cost, *(problem.structure or ())
    wants_grad = torch.is_grad_enabled() and any(cost.requires_grad for cost in costs)
    if wants_grad and not detach_plan:
        plan, distance, residual = solve_in_logs(problem, schedule)
    else:
        with torch.no_grad():
            plan, distance, residual = (solve_compiled if problem.cost.is_cpu else solve_in_logs)(
                problem, schedule
            )
        if wants_grad:
            distance = problem.distance(plan)
    return Transport(plan, distance, residual < TOLERANCE)

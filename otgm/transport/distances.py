"""Wasserstein, Gromov-Wasserstein and fused distances between graphs.

These are Algorithms 1 to 3 of the OTGM appendix, after Graph Optimal Transport (Chen et al., 2020).
Masks (B,n) and (B,m) mark the real nodes. `source_weights` and `target_weights`, of the same shapes, are
Algorithm 3's p and q: equal by default, and scaled to sum 1. `scalings` is Algorithm 2's K. An `epsilon`
is in the units of the costs; the default is 0.5 for costs of a cosine's size, and follows all others.

With `detach_plan`, a distance is differentiable in the costs at the fixed plan; without it, gradients
also pass through the iterations, and reach the weights.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from otgm.errors import OtgmError
from otgm.transport.blocks import suits_blocks
from otgm.transport.padding import (
    beside,
    checked,
    node_mask,
    node_masks,
    node_weights,
    refuse_empty,
    refuse_overflow,
)
from otgm.transport.precision import at_full_precision, float_type
from otgm.transport.proximal import Problem, Schedule, solve_compiled, solve_in_logs
from otgm.transport.refusals import maybe_any, with_one_wait
from otgm.transport.step_size import COSINE_EPSILON, balanced_epsilon

TOLERANCE = 1e-3


@dataclass(frozen=True)
class Transport:
    """`plan` (B,n,m) is feasible, with zeros in its padding. `distance` (B,) is its cost.

    `converged` (B,) says that the last iteration's change and the error of the marginals, before they
    were made exact, came to less than 0.1% of the mass.
    """

    plan: Tensor
    distance: Tensor
    converged: Tensor


@at_full_precision
def cosine_cost(x: Tensor, y: Tensor) -> Tensor:
    """C_ik = 1 − cos(x_i, y_k). Shapes (B,n,d), (B,m,d) -> (B,n,m). A zero vector is at 1 from all others."""
    dtype = float_type(x, y)
    if min(x.ndim, y.ndim) < 2 or not 0 < x.shape[-1] == y.shape[-1]:
        raise OtgmError(f"Features must be (B,n,d) and (B,m,d), not {tuple(x.shape)} and {tuple(y.shape)}.")
    return 1 - _unit(x.to(dtype)) @ _unit(y.to(dtype)).mT


def _unit(vectors: Tensor) -> Tensor:
    largest = vectors.detach().abs().amax(-1, keepdim=True)
    extreme = (largest > 1e15) | ((largest > 0) & (largest < 1e-10))  # the norm would overflow or vanish
    return normalize(vectors / torch.where(extreme, largest, 1) if maybe_any(extreme) else vectors, dim=-1)


@with_one_wait
@at_full_precision
def wasserstein(
    cost: Tensor,
    source_mask: Tensor | None = None,
    target_mask: Tensor | None = None,
    *,
    source_weights: Tensor | None = None,
    target_weights: Tensor | None = None,
    epsilon: float | None = None,
    iterations: int = 30,
    scalings: int = 1,
    detach_plan: bool = True,
) -> Transport:
    """min_T ⟨C,T⟩ for C = `cost` (B,n,m), by proximal steps T ← diag(δ) (exp(−C/ε) ⊙ T) diag(σ)."""
    rows, columns = node_masks(cost, source_mask, target_mask)
    cost = checked("cost", cost.to(float_type(cost)), rows, columns)
    nodes = _nodes(rows, columns, source_weights, target_weights, cost.dtype, detach_plan)
    return _solve(Problem(cost, None, 1.0, *nodes), Schedule(epsilon, 1, iterations, scalings), detach_plan)


@with_one_wait
@at_full_precision
def gromov_wasserstein(
    source_cost: Tensor,
    target_cost: Tensor,
    source_mask: Tensor | None = None,
    target_mask: Tensor | None = None,
    *,
    source_weights: Tensor | None = None,
    target_weights: Tensor | None = None,
    epsilon: float | None = None,
    outer: int = 5,
    inner: int = 5,
    scalings: int = 1,
    detach_plan: bool = True,
) -> Transport:
    """min_T ⟨G(T),T⟩ with G(T)_ik = Σ_jl (Cx_ij − Cy_kl)² T_jl, for Cx (B,n,n) and Cy (B,m,m).

    From T = pqᵀ, each of `outer` rounds takes `inner` proximal steps on the cost G(T).
    """
    rows = node_mask("source mask", source_mask, source_cost, 1)
    columns = node_mask("target mask", target_mask, target_cost, 1)
    dtype = float_type(source_cost, target_cost)
    structure = checked_structure(source_cost.to(dtype), target_cost.to(dtype), rows, columns)
    nodes = _nodes(rows, columns, source_weights, target_weights, dtype, detach_plan)
    no_cost = structure[0].new_zeros(*rows.shape, columns.shape[1])
    schedule = Schedule(epsilon, outer, inner, scalings)
    return _solve(Problem(no_cost, structure, 0.0, *nodes), schedule, detach_plan)


@with_one_wait
@at_full_precision
def fused_gromov_wasserstein(
    cost: Tensor,
    source_cost: Tensor,
    target_cost: Tensor,
    source_mask: Tensor | None = None,
    target_mask: Tensor | None = None,
    *,
    node_weight: float = 0.5,
    shared_plan: bool = True,
    source_weights: Tensor | None = None,
    target_weights: Tensor | None = None,
    epsilon: float | None = None,
    outer: int = 5,
    inner: int = 5,
    scalings: int = 1,
    detach_plan: bool = True,
) -> Transport:
    """min_T ⟨λC + (1−λ)G(T), T⟩ with λ = `node_weight`; C and G are those of the two functions above.

    Without `shared_plan`, each term gets its own plan from `outer` × `inner` proximal steps, and both
    the distance and the plan are the λ-mix of the two.
    """
    require_node_weight(node_weight)
    rows, columns = node_masks(cost, source_mask, target_mask)
    dtype = float_type(cost, source_cost, target_cost)
    cost = checked("cost", cost.to(dtype), rows, columns)
    structure = checked_structure(source_cost.to(dtype), target_cost.to(dtype), rows, columns)
    nodes = _nodes(rows, columns, source_weights, target_weights, dtype, detach_plan)
    schedule = Schedule(epsilon, outer, inner, scalings)
    if shared_plan:
        return _solve(Problem(cost, structure, node_weight, *nodes), schedule, detach_plan)
    linear = _solve(
        Problem(cost, None, 1.0, *nodes), Schedule(epsilon, 1, outer * inner, scalings), detach_plan
    )
    edges = _solve(Problem(torch.zeros_like(cost), structure, 0.0, *nodes), schedule, detach_plan)
    return Transport(
        torch.lerp(edges.plan, linear.plan, float(node_weight)),
        torch.lerp(edges.distance, linear.distance, float(node_weight)),
        edges.converged & linear.converged,
    )


def require_node_weight(node_weight: float) -> None:
    if not 0 <= node_weight <= 1:
        raise OtgmError(f"node_weight must lie between 0 and 1, not {node_weight}.")


def checked_structure(source: Tensor, target: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    if len(rows) != len(columns):
        raise OtgmError(f"The batch has {len(rows)} source graphs but {len(columns)} target graphs.")
    return checked("source cost", source, rows, rows), checked("target cost", target, columns, columns)


def _nodes(
    rows: Tensor, columns: Tensor, p: Tensor | None, q: Tensor | None, dtype: torch.dtype, detach_plan: bool
) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor] | None]:
    """A `Problem`'s masks and weights. A node without weight counts as padding."""
    if p is None and q is None:
        return rows, columns, None
    p, q = node_weights("source weights", p, rows, dtype), node_weights("target weights", q, columns, dtype)
    # Weights act through the plan, so a fixed plan leaves them no true gradient.
    return p > 0, q > 0, (p.detach(), q.detach()) if detach_plan else (p, q)


def _solve(problem: Problem, schedule: Schedule, detach_plan: bool) -> Transport:
    refuse_empty(problem.rows, problem.columns)
    dtype = problem.cost.dtype
    inputs = problem.cost, *(problem.structure or ()), *(problem.weights or ())
    wants_grad = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
    through_steps = wants_grad and not detach_plan
    compiled = suits_blocks(problem.cost)
    if schedule.epsilon is None:
        epsilon = balanced_epsilon(
            problem.cost, problem.structure, problem.node_weight, problem.rows, problem.columns
        )
        if maybe_any(epsilon != COSINE_EPSILON):  # the squares of such costs may not fit single precision
            problem = problem.select(slice(None))
    else:
        epsilon = beside(problem.cost, schedule.epsilon, torch.float64).expand(len(problem.cost))
    with torch.set_grad_enabled(through_steps):
        solve = solve_compiled if compiled and not through_steps else solve_in_logs
        plan, distance, residual = solve(problem, schedule, epsilon)
    if wants_grad and detach_plan:
        distance = problem.distance(plan)
    return as_transport(plan, distance, residual, dtype)


def as_transport(plan: Tensor, distance: Tensor, residual: Tensor, dtype: torch.dtype) -> Transport:
    distance = distance.to(dtype)
    refuse_overflow(distance)
    return Transport(plan.to(dtype), distance, residual < TOLERANCE)

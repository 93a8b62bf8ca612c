"""Wasserstein, Gromov-Wasserstein and fused distances between graphs.

Masks (B,n) and (B,m) mark the real nodes. `source_weights` and `target_weights`, of the same shapes, are the
marginals p and q: equal by default, and scaled to sum 1. A cost of +∞ forbids a match.

By default each pair is solved to a minimum, by `frank_wolfe`. Any of `epsilon`, `iterations`, `outer`,
`inner` and `scalings` chooses fixed steps instead, which are fast and approximate: Algorithms 1 to 3 of the
OTGM appendix, after Graph Optimal Transport (Chen et al., 2020). `scalings` is Algorithm 2's K. An `epsilon`
is in the units of the costs; without one, ε follows their size.

With `detach_plan`, a distance is differentiable in the costs at the fixed plan. Without it the solver takes
fixed steps, and gradients pass through them, and reach the weights.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from otgm.errors import OtgmError
from otgm.transport.arrays import answers_in_kind, as_array, at_full_precision, float_type
from otgm.transport.blocks import suits_blocks
from otgm.transport.checks import (
    beside,
    checked_with_infinity,
    maybe_any,
    node_mask,
    node_masks,
    node_weights,
    refuse_empty,
    refuse_overflow,
    refuse_pairs,
    with_one_wait,
)
from otgm.transport.exact import Batch, Transport, finite, with_gradient, with_stand_in
from otgm.transport.marginals import Marginals
from otgm.transport.proximal import (
    Problem,
    Schedule,
    Solution,
    solve_compiled,
    solve_in_logs,
    take_compiled_steps,
)
from otgm.transport.step_size import balanced_epsilon

# What fixed steps take for the options that a call leaves out.
LINEAR_STEPS = Schedule(None, outer=1, inner=30, scalings=1)
QUADRATIC_STEPS = Schedule(None, outer=5, inner=5, scalings=1)


@answers_in_kind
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


@answers_in_kind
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
    iterations: int | None = None,
    scalings: int | None = None,
    detach_plan: bool = True,
) -> Transport:
    """min_T ⟨C,T⟩ over T1 = p and Tᵀ1 = q, for C = `cost` (B,n,m).

    A fixed step is T ← diag(δ) (exp(−C/ε) ⊙ T) diag(σ), and there are 30 `iterations` unless you say.
    """
    schedule = LINEAR_STEPS.changed(
        epsilon=epsilon, iterations=iterations, scalings=scalings, detach_plan=detach_plan
    )
    rows, columns = node_masks(cost, source_mask, target_mask)
    cost, forbids = checked_with_infinity("cost", cost.to(float_type(cost)), rows, columns)
    nodes = _nodes(rows, columns, source_weights, target_weights, cost.dtype, detach_plan)
    return _solve(Problem(cost, None, 1.0, *nodes, forbids), schedule, detach_plan)


@answers_in_kind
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
    thorough: bool = False,
    epsilon: float | None = None,
    outer: int | None = None,
    inner: int | None = None,
    scalings: int | None = None,
    detach_plan: bool = True,
) -> Transport:
    """min_T ⟨G(T),T⟩ with G(T)_ik = Σ_jl (Cx_ij − Cy_kl)² T_jl, for Cx (B,n,n) and Cy (B,m,m).

    Cx and Cy need not be symmetric. The exact solver descends from T = pqᵀ to a local minimum, as POT's does.
    It also tries other starts where that one cannot tell two nodes apart, or always if `thorough`.

    Fixed steps start there too. Each of `outer` rounds takes `inner` proximal steps on the cost G(T): 5 and 5
    unless you say.
    """
    schedule = QUADRATIC_STEPS.changed(
        epsilon=epsilon, outer=outer, inner=inner, scalings=scalings, detach_plan=detach_plan
    )
    rows = node_mask("source mask", source_mask, source_cost, 1)
    columns = node_mask("target mask", target_mask, target_cost, 1)
    dtype = float_type(source_cost, target_cost)
    structure = checked_structure(source_cost.to(dtype), target_cost.to(dtype), rows, columns, schedule)
    nodes = _nodes(rows, columns, source_weights, target_weights, dtype, detach_plan)
    no_cost = structure[0].new_zeros(*rows.shape, columns.shape[1])
    return _solve(Problem(no_cost, structure, 0.0, *nodes), schedule, detach_plan, thorough)


@answers_in_kind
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
    thorough: bool = False,
    epsilon: float | None = None,
    outer: int | None = None,
    inner: int | None = None,
    scalings: int | None = None,
    detach_plan: bool = True,
) -> Transport:
    """min_T ⟨λC + (1−λ)G(T), T⟩ with λ = `node_weight`; C and G are those of the two functions above.

    Without `shared_plan`, each term gets its own plan, and both the distance and the plan are the λ-mix of
    the two. Fixed steps then number `outer` × `inner` for each.
    """
    schedule = QUADRATIC_STEPS.changed(
        epsilon=epsilon, outer=outer, inner=inner, scalings=scalings, detach_plan=detach_plan
    )
    require_node_weight(node_weight)
    plain = source_mask is target_mask is source_weights is target_weights is None
    if plain and schedule and shared_plan and not thorough:
        found = _before_any_check(cost, source_cost, target_cost, node_weight, schedule)
        if found:
            return found
    rows, columns = node_masks(cost, source_mask, target_mask)
    dtype = float_type(cost, source_cost, target_cost)
    cost, forbids = checked_with_infinity("cost", cost.to(dtype), rows, columns)
    structure = checked_structure(source_cost.to(dtype), target_cost.to(dtype), rows, columns, schedule)
    nodes = _nodes(rows, columns, source_weights, target_weights, dtype, detach_plan)
    if shared_plan:
        return _solve(Problem(cost, structure, node_weight, *nodes, forbids), schedule, detach_plan, thorough)
    in_one_round = schedule and replace(schedule, outer=1, inner=schedule.outer * schedule.inner)
    linear = _solve(Problem(cost, None, 1.0, *nodes, forbids), in_one_round, detach_plan)
    no_cost = torch.where(cost.isinf(), cost.detach(), 0) if forbids else torch.zeros_like(cost)
    edges = _solve(Problem(no_cost, structure, 0.0, *nodes, forbids), schedule, detach_plan, thorough)
    return Transport(
        torch.lerp(edges.plan, linear.plan, float(node_weight)),
        torch.lerp(edges.distance, linear.distance, float(node_weight)),
        partial(_both_converged, edges, linear),
    )


def _before_any_check(
    cost: Tensor, source: Tensor, target: Tensor, node_weight: float, schedule: Schedule
) -> Transport | None:
    """Fixed steps on whole graphs, or None if they need more care.

    On small graphs, checking the input takes about as long as the steps. Any NaN or infinity in it reaches
    the distances, so only those are looked at.
    """
    for each in (cost, source, target):
        usual = (
            each.is_cpu and each.dtype is torch.float32 and each.layout is torch.strided and each.ndim == 3
        )
        if not usual or each.requires_grad:
            return None
    pairs, n, m = cost.shape
    fitting = source.shape == (pairs, n, n) and target.shape == (pairs, m, m) and n and m
    if not (fitting and schedule.epsilon and suits_blocks(cost)):
        return None
    rows, columns = np.ones((pairs, n), bool), np.ones((pairs, m), bool)
    costs, epsilon = tuple(map(as_array, (cost, source, target))), np.full(pairs, float(schedule.epsilon))
    arrays = take_compiled_steps(costs, node_weight, (rows, columns), epsilon, schedule)
    if not math.isfinite(arrays[1].sum() + arrays[2].sum()):
        return None
    plan, distance, residual, *masks = map(torch.from_numpy, (*arrays, rows, columns))
    problem = Problem(cost, (source, target), node_weight, masks[0], masks[1], None)
    return Transport(plan, distance, partial(_converged, problem, plan, residual))


def _both_converged(first: Transport, second: Transport) -> Tensor:
    return first.converged & second.converged


def require_node_weight(node_weight: float) -> None:
    if not 0 <= node_weight <= 1:
        raise OtgmError(f"node_weight must lie between 0 and 1, not {node_weight}.")


def checked_structure(
    source: Tensor, target: Tensor, rows: Tensor, columns: Tensor, schedule: Schedule | None
) -> tuple[Tensor, Tensor]:
    """Only the exact solver takes infinite distances, which shortest paths give in a disconnected graph."""
    if len(rows) != len(columns):
        raise OtgmError(f"The batch has {len(rows)} source graphs but {len(columns)} target graphs.")
    graphs = []
    for name, matrices, mask in ("source cost", source, rows), ("target cost", target, columns):
        graph, is_disconnected = checked_with_infinity(name, matrices, mask, mask)
        if is_disconnected and schedule:
            refuse_pairs(
                graph.isinf().flatten(1).any(1),
                f"has infinity in its {name}, which fixed steps cannot take: put a finite distance there",
            )
        graphs.append(graph)
    return graphs[0], graphs[1]


def _nodes(
    rows: Tensor, columns: Tensor, p: Tensor | None, q: Tensor | None, dtype: torch.dtype, detach_plan: bool
) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor] | None]:
    """A `Problem`'s masks and weights. A node without weight counts as padding."""
    if p is None and q is None:
        return rows, columns, None
    p, q = node_weights("source weights", p, rows, dtype), node_weights("target weights", q, columns, dtype)
    # Weights act through the plan, so a fixed plan leaves them no true gradient.
    return p > 0, q > 0, (p.detach(), q.detach()) if detach_plan else (p, q)


def _solve(
    problem: Problem, schedule: Schedule | None, detach_plan: bool, thorough: bool = False
) -> Transport:
    if thorough and schedule:
        raise OtgmError("`thorough` is an option of the exact solver, and does not go with fixed steps.")
    refuse_empty(problem.rows, problem.columns)
    dtype = problem.cost.dtype
    inputs = problem.cost, *(problem.structure or ()), *(problem.weights or ())
    wants_grad = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
    if schedule is None:
        plan, distance, converged = _as_batch(problem).solve(thorough)
        if wants_grad:
            distance = with_gradient(distance, _distance(problem, plan))
        return Transport(*in_type(plan, distance, dtype), converged)
    if problem.forbids:
        allowed = replace(problem, cost=with_stand_in(problem.cost))
        plan, _, residual = _take_steps(allowed, schedule, wants_grad, detach_plan)
        plan = _as_batch(problem).without_forbidden(plan)
        distance = _distance(problem, plan)
    else:
        plan, distance, residual = _take_steps(problem, schedule, wants_grad, detach_plan)
    return Transport(*in_type(plan, distance, dtype), partial(_converged, problem, plan, residual))


def _take_steps(problem: Problem, schedule: Schedule, wants_grad: bool, detach_plan: bool) -> Solution:
    through_steps = wants_grad and not detach_plan
    compiled = suits_blocks(problem.cost)
    if schedule.epsilon is None:
        epsilon = balanced_epsilon(
            problem.cost, problem.structure, problem.node_weight, problem.rows, problem.columns
        )
        problem = problem.select(slice(None))  # the squares of the costs may not fit single precision
    else:
        epsilon = beside(problem.cost, schedule.epsilon, torch.float64).expand(len(problem.cost))
    with torch.set_grad_enabled(through_steps):
        solve = solve_compiled if compiled and not through_steps else solve_in_logs
        plan, distance, residual = solve(problem, schedule, epsilon)
    if wants_grad and detach_plan:
        distance = problem.distance(plan)
    return plan, distance, residual


def _as_batch(problem: Problem) -> Batch:
    p, q = problem.select(slice(None)).marginals
    no_amounts = p.new_zeros(len(p))
    return Batch(
        problem.cost, problem.structure, problem.node_weight, p[:, :, 0], q[:, 0], Marginals, no_amounts
    )


def _converged(problem: Problem, plan: Tensor, residual: Tensor) -> Tensor:
    return _as_batch(problem).converged(plan, residual)


def _distance(problem: Problem, plan: Tensor) -> Tensor:
    """In double precision, for costs that may hold infinity."""
    structure = problem.structure and (finite(problem.structure[0]), finite(problem.structure[1]))
    problem = replace(problem, cost=finite(problem.cost), structure=structure)
    return problem.select(slice(None)).distance(plan.double())


def in_type(plan: Tensor, distance: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    distance = distance.to(dtype)
    refuse_overflow(distance)
    return plan.to(dtype), distance

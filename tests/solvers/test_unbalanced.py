from functools import partial

import numpy as np
import ot
import pytest
import torch
from transport_problems import arrays, padded, problem

from otgm.errors import OtgmError
from otgm.transport import partial_fused_gromov_wasserstein as partial_fgw
from otgm.transport import unbalanced_fused_gromov_wasserstein as unbalanced_fgw

SOLVERS = {
    "mass": partial(partial_fgw, mass=0.8),
    "price": partial(partial_fgw, price=0.3),
    "penalty": partial(unbalanced_fgw, penalty=0.5),
}
every_solver = pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)
P, Q = np.ones(5), np.ones(7)


def with_outliers(seed):
    """Five nodes against seven, of which only the first three are copies."""
    x, y = torch.randn(2, 1, 7, 8, generator=torch.Generator().manual_seed(seed)).double()
    y[:, :3] = x[:, :3] + 0.1 * y[:, :3]
    return [
        torch.tensor(ot.dist(a[0].numpy(), b[0].numpy(), "cosine"))[None]
        for a, b in ((x[:, :5], y), (x[:, :5], x[:, :5]), (y, y))
    ]


@pytest.mark.parametrize(("seed", "mass"), [(0, 3), (1, 2.5), (2, 3)])
def test_a_fixed_mass_reaches_pots_solution(seed, mass):
    costs = with_outliers(seed)
    found = partial_fgw(*costs, mass=mass, node_weight=0.7, outer=40)
    plan, log = ot.gromov.partial_fused_gromov_wasserstein(*arrays(costs), P, Q, m=mass, alpha=0.3, log=True)
    np.testing.assert_allclose(found.plan[0], plan, atol=5e-3)
    assert found.distance.item() == pytest.approx(log["partial_fgw_dist"], abs=1e-3)
    assert found.converged.all()


@pytest.mark.parametrize("price", [0.0, 0.35, 1000.0])
def test_a_price_without_structure_reaches_pots_linear_programme(price):
    costs = with_outliers(0)
    found = partial_fgw(*costs, price=price, node_weight=1, outer=40)
    bordered = np.pad(arrays(costs)[0], (0, 1), constant_values=price)
    bordered[-1, -1] = 0
    assert found.distance.item() == pytest.approx(
        ot.emd2(np.r_[P, 7], np.r_[Q, 5], bordered), rel=1e-4, abs=1e-3
    )


def test_a_price_leaves_outliers_single_and_the_distance_is_the_objective():
    costs = with_outliers(0)
    costs[1] = costs[1] + 0.1 * torch.ones(5, 5).triu()
    found = partial_fgw(*costs, price=0.1)
    plan, (cost, source, target) = found.plan[0].numpy(), arrays(costs)
    np.testing.assert_allclose(plan, np.pad(np.eye(3), ((0, 2), (0, 4))), atol=0.02)
    gaps = np.tensordot((source[:, None, :, None] - target[None, :, None, :]) ** 2, plan)
    assert found.distance.item() == pytest.approx(
        ((cost + gaps) / 2 * plan).sum() + 0.1 * (12 - 2 * plan.sum())
    )


def test_penalties_without_structure_reach_pots_plan():
    costs = with_outliers(0)
    found = unbalanced_fgw(*costs, penalty=0.5, node_weight=1, outer=40)
    exact = ot.solve(arrays(costs)[0], P, Q, unbalanced=0.5)
    np.testing.assert_allclose(found.plan[0], exact.plan, atol=5e-3)
    assert found.distance.item() == pytest.approx(exact.value, abs=1e-3)


def test_penalties_reach_pots_fused_unbalanced_plan():
    """POT penalises KL(a⊗a|p⊗p), whose gradient is that of 2Σa · KL(a|p) plus the constant 2Σ a log(a/p)."""
    costs, p, q = with_outliers(0), P / 5, Q / 7
    cost, source, target = arrays(costs)
    plan, _ = ot.gromov.fused_unbalanced_gromov_wasserstein(
        source, target, p, q, reg_marginals=0.5, alpha=1, M=cost, max_iter=30, max_iter_ot=100
    )
    constant = sum((sums * np.log(sums / w)).sum() for sums, w in ((plan.sum(1), p), (plan.sum(0), q)))
    weights = {"source_weights": torch.tensor(p[None]), "target_weights": torch.tensor(q[None])}
    found = unbalanced_fgw(costs[0] + constant, *costs[1:], penalty=plan.sum() / 2, outer=40, **weights)
    np.testing.assert_allclose(found.plan[0], plan, atol=1e-3)


@every_solver
def test_a_pair_gets_the_same_answer_alone_and_padded(solve):
    problems = [problem(n, m, seed) for seed, (n, m) in enumerate([(3, 7), (6, 4), (1, 1)])]
    batch = padded(problems)
    together = solve(*batch, outer=3, detach_plan=False)
    for index, costs in enumerate(problems):
        alone = solve(*costs, outer=3)
        n, m = alone.plan.shape[1:]
        expected = torch.nn.functional.pad(alone.plan[0], (7 - m, 0, 6 - n, 0))
        torch.testing.assert_close(together.plan[index], expected)
        torch.testing.assert_close(together.distance[index], alone.distance[0])
    assert all(g.isfinite().all() for g in torch.autograd.grad(together.distance.sum(), batch[:3]))


@pytest.mark.parametrize("epsilon", [None, 1e-3])
def test_partial_plans_are_feasible_after_one_step_in_single_precision(epsilon):
    batch = padded([problem(n, m, n, torch.float32) for n, m in [(9, 12), (12, 5), (10, 10)]])
    mass, options = torch.tensor([0.0, 5, 6.5]), {"epsilon": epsilon, "outer": 1, "inner": 1}
    fixed, priced = partial_fgw(*batch, mass=mass, **options), partial_fgw(*batch, price=9, **options)
    torch.testing.assert_close(fixed.plan.sum((1, 2)), mass)
    for found in fixed, priced:
        assert found.plan.min() >= 0 and not found.converged[1:].any()
        assert (found.plan.sum(2) <= 1.00001 * batch[3]).all() and (
            found.plan.sum(1) <= 1.00001 * batch[4]
        ).all()


@pytest.mark.parametrize("name", SOLVERS)
def test_gradients_through_the_iterations_match_finite_differences(name):
    batch = padded([problem(3, 4), problem(4, 2, seed=1)])
    inputs = [
        x.detach().nan_to_num().requires_grad_() for x in (*batch[:3], torch.tensor([0.7, 0.2]).double())
    ]

    def solve(*x):
        found = SOLVERS[name](*x[:3], *batch[3:], **{name: x[3]}, outer=2, inner=2, detach_plan=False)
        return found.plan, found.distance

    assert torch.autograd.gradcheck(solve, inputs, fast_mode=True)


def test_the_gradient_at_the_fixed_plan_is_the_plan():
    costs, price = problem(4, 5), torch.tensor(0.3).double().requires_grad_()
    found = partial_fgw(*costs, price=price, node_weight=0.3)
    by_cost, by_price = torch.autograd.grad(found.distance, [costs[0], price])
    torch.testing.assert_close(by_cost, 0.3 * found.plan)
    torch.testing.assert_close(by_price, 9 - 2 * found.plan.sum())


@pytest.mark.parametrize(
    ("solve", "options", "message"),
    [
        (partial_fgw, {}, "either"),
        (partial_fgw, {"mass": 1, "price": 1}, "not both"),
        (partial_fgw, {"mass": 3.5}, "Pair 0 .* cannot carry"),
        (partial_fgw, {"price": torch.ones(2)}, r"price must have shape \(1\)"),
        (partial_fgw, {"price": np.inf}, "infinity as its price"),
        (unbalanced_fgw, {"penalty": 0}, "not positive"),
    ],
)
def test_bad_options_are_refused(solve, options, message):
    with pytest.raises(OtgmError, match=message):
        solve(*problem(3, 4), **options)

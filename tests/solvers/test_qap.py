from itertools import product

import numpy as np
import pytest
import torch
from qap_oracle import brute_force_qap, qap_objective
from qap_problems import bbgm_problem, delaunay_edges, padded_batch

from otgm.errors import OtgmError
from otgm.transport import blackbox_qap, hungarian, solve_qap


def problems_of(sizes, seed=0):
    rng = np.random.default_rng(seed)
    return [bbgm_problem(rng, n, m) for n, m in sizes]


def solved(problems, **options):
    matchings = solve_qap(*padded_batch(problems), **options).numpy()
    return [matching[: len(problem[0])] for problem, matching in zip(problems, matchings, strict=True)]


def share_optimal(problems):
    matchings = solved(problems)
    assert all(len(set(m[m >= 0])) == (m >= 0).sum() for m in matchings)
    pairs = zip(problems, matchings, strict=True)
    return np.mean([qap_objective(*problem, m) < brute_force_qap(*problem) + 1e-7 for problem, m in pairs])


def test_the_oracle_on_a_problem_worked_by_hand():
    problem = [[1, 0], [0, 2]], [[-5, 1]], [[0, 1]], [[0, 1], [1, 0]]
    assert [qap_objective(*problem, matching) for matching in ([0, 1], [1, 0], [0, -1])] == [-2, 1, 1]
    assert brute_force_qap(*problem) == -2


def test_small_problems_reach_the_optimum():
    assert (
        share_optimal(problems_of([*product(range(1, 7), repeat=2)] * 4 + [(6, 6)] * 50 + [(7, 7)] * 30))
        >= 0.99
    )


def test_loops_repeats_and_one_way_edges_with_costs_of_both_signs():
    rng = np.random.default_rng(0)
    problems = [
        (
            rng.normal(size=(4, 5)),
            rng.normal(size=(7, 9)),
            rng.integers(4, size=(7, 2)),
            rng.integers(5, size=(9, 2)),
        )
        for _ in range(200)
    ]
    assert share_optimal(problems) >= 0.98


def test_the_answer_is_the_same_alone_padded_and_relabelled():
    problems, rng = problems_of([(10, 10), (4, 12), (13, 9), (1, 1)] * 5), np.random.default_rng(1)
    for (nodes, edges, source, target), matching in zip(problems, solved(problems), strict=True):
        rows, columns = (rng.permutation(size) for size in nodes.shape)
        relabelled = nodes[rows][:, columns], edges, rows.argsort()[source], columns.argsort()[target]
        np.testing.assert_array_equal(np.r_[columns, -1][solved([relabelled])[0]], matching[rows])


def test_more_patience_finds_lower_objectives():
    problems = problems_of([(14, 14), (12, 16)] * 20)
    hasty, patient = (
        np.array([qap_objective(*p, m) for p, m in zip(problems, solved(problems, patience=n), strict=True)])
        for n in (0, 20)
    )
    assert (patient <= hasty + 1e-9).all() and (patient < hasty - 1e-3).any()


@pytest.mark.parametrize("patience", [-1, 0.5, None, 10**30])
def test_a_patience_that_is_no_count_is_refused(patience):
    with pytest.raises(OtgmError, match="patience"):
        solved(problems_of([(3, 3)]), patience=patience)


def test_padding_may_come_first():
    problem = problems_of([(5, 5)])[0]
    nodes, edges, source, target, *_ = padded_batch([problem])
    pad, mask = torch.nn.functional.pad, torch.arange(6)[None] > 0
    found = solve_qap(pad(nodes, (1, 0, 1, 0), value=-99), edges, source + 1, target + 1, mask, mask)
    assert found[0].tolist() == [-1] + [k + 1 if k >= 0 else -1 for k in solved([problem])[0]]


@pytest.mark.parametrize("n", [12, 200])
def test_a_planted_permutation_is_recovered_from_edges_alone(n):
    rng = np.random.default_rng(0)
    points, truth = rng.random((n, 2)), rng.permutation(n)
    source = delaunay_edges(points)
    offsets = (points[source[:, 0]] - points[source[:, 1]]) @ [1, 1j]
    edges = -np.exp(-n * np.abs(offsets[:, None] - offsets)).astype(np.float32)
    np.testing.assert_array_equal(
        solved([(np.zeros((n, n), np.float32), edges, source, truth[source])])[0], truth
    )


def test_without_edge_costs_the_answer_is_the_linear_assignment():
    nodes, edges, *graphs = padded_batch(problems_of([(9, 9), (5, 11), (11, 5)] * 5))
    assert torch.equal(solve_qap(nodes - 50, None, *graphs), hungarian(-nodes, *graphs[2:]))
    partial = solve_qap(nodes, None, *graphs)
    assert torch.equal(partial, solve_qap(nodes, 0 * edges, *graphs))
    assert (solve_qap(nodes.abs(), None, *graphs) == -1).all()


def test_the_black_box_gradient_is_the_difference_of_two_solutions():
    problems = problems_of([(5, 5), (3, 6), (6, 4)] * 2)
    nodes, edges, *graphs = padded_batch(problems)
    pull = torch.randn(nodes.shape, generator=torch.Generator().manual_seed(0)).double()
    found = blackbox_qap(nodes.requires_grad_(), edges.requires_grad_(), *graphs, interpolation=4)
    (found * pull).sum().backward()

    def indicators(costs):
        x = torch.nn.functional.one_hot(solve_qap(costs, edges, *graphs) + 1, 7)[:, :, 1:].double()
        z = torch.zeros_like(edges)
        for b, (_, _, source, target) in enumerate(problems):
            for (e, (i, j)), (f, (k, last)) in product(enumerate(source), enumerate(target)):
                z[b, e, f] = x[b, i, k] * x[b, j, last]
        return x, z

    (x, z), (moved_x, moved_z) = indicators(nodes), indicators(nodes + 4 * pull)
    assert not torch.equal(z, moved_z)
    torch.testing.assert_close((found, nodes.grad, edges.grad), (x, (moved_x - x) / 4, (moved_z - z) / 4))


def test_the_black_box_works_without_edge_costs():
    nodes, no_edges = (
        torch.tensor([[[-1.0, -2.0], [-2.0, -1.0]]], requires_grad=True),
        torch.zeros(1, 0, 2).long(),
    )
    (
        blackbox_qap(nodes, None, no_edges, no_edges, interpolation=10) * (1 - 2 * torch.eye(2))
    ).sum().backward()
    torch.testing.assert_close(nodes.grad, torch.tensor([[[0.1, -0.1], [-0.1, 0.1]]]))


@pytest.mark.parametrize(
    ("argument", "value", "message"),
    [
        (0, torch.nan, "node costs"),
        (1, -torch.inf, "edge costs"),
        (2, 4, "source edge"),
        (3, -1, "target edge"),
    ],
)
def test_bad_input_is_refused_by_pair(argument, value, message):
    batch = padded_batch(problems_of([(5, 5), (4, 4)]))
    batch[argument][1, 0, 0] = value
    with pytest.raises(OtgmError, match=f"Pair 1 .*{message}"):
        solve_qap(*batch)


@pytest.mark.parametrize("sizes", [(70, 70), (90, 66)])
def test_large_graphs_end_as_low_as_after_the_long_search(monkeypatch, sizes):
    problems = problems_of([sizes] * 6 + [(5, 7)])
    quick = solved(problems)
    assert all(len(set(m[m >= 0])) == (m >= 0).sum() for m in quick)
    monkeypatch.setattr("otgm.transport.qap_search.LARGE", 1000)
    objectives = [
        [qap_objective(*problem, matching) for problem, matching in zip(problems, matchings, strict=True)]
        for matchings in (quick, solved(problems))
    ]
    assert np.mean(np.divide(*objectives)) > 0.99

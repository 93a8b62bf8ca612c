"""The QAP solver on the problems that BBGM really poses, the perturbed ones of the backward pass included."""

import numpy as np
import pytest
import torch
from qap_oracle import brute_force_qap, qap_objective
from suite import run_here, small

from otgm.transport import qap, solve_qap


def cut(problem, pair, keep):
    """The pair's problem on the source nodes `keep[0]` and the target nodes `keep[1]`."""
    node_costs, edge_costs, *edge_lists = (part[pair].detach() for part in problem[:4])
    edges, kept = [], []
    for nodes, ends in zip(keep, edge_lists, strict=True):
        number = np.full(max(node_costs.shape) + 1, -1)
        number[nodes] = range(len(nodes))
        renumbered = number[ends.numpy()]
        kept.append((renumbered >= 0).all(1))
        edges.append(renumbered[kept[-1]])
    return node_costs.numpy()[np.ix_(*keep)], edge_costs.numpy()[np.ix_(*kept)], *edges


@pytest.mark.parametrize("dataset", ["warps", "willow"])
def test_the_solver_finds_the_optimum(request, tmp_path, monkeypatch, dataset):
    settings = {"select": {"datasets": [dataset]}, "training": {"steps": 60, "width": 64}}
    if dataset == "willow":
        data_dir = request.getfixturevalue("data_dir")
        backbone = {"name": "dinov2-small", "resolution": 112}  # coarse, and so quick
        settings |= {"data_dir": str(data_dir), "backbone": backbone, "validation_fold": 0}
    posed = []
    monkeypatch.setattr(qap, "solve_qap", lambda *problem: posed.append(problem) or solve_qap(*problem))
    run_here(small(tmp_path, methods=["bbgm"], **settings))
    assert len(posed) == 120

    random, optimal = np.random.default_rng(0), []
    for problem in posed:
        pair, size = random.integers(8), random.integers(4, 8)
        source = random.permutation(int(problem[4][pair].sum()))[:size]
        # The likely partners are kept, so that the cut is as contested as the whole.
        likely = problem[0][pair, source][:, problem[5][pair]].detach().min(0).values.argsort()[:size].numpy()
        part = cut(problem, pair, (source, likely))
        found = solve_qap(*(torch.as_tensor(array)[None] for array in part))[0].numpy()
        optimal.append(qap_objective(*part, found) <= brute_force_qap(*part) + 1e-5)
    assert np.mean(optimal) >= 0.98

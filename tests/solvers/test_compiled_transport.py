"""The compiled loops, which solve a block of pairs at once, against the same iterations in torch."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from numba import njit

from otgm.transport import fused_gromov_wasserstein, partial_fused_gromov_wasserstein, wasserstein
from otgm.transport.blocks import MOST_NODES
from otgm.transport.lane_arrays import gather, scatter
from otgm.transport.lanes import BYTES, LOWEST_EXPONENT

SOLVERS = {
    "wasserstein": lambda cost, _, __, *masks, **options: wasserstein(cost, *masks, **options),
    "fused": partial(fused_gromov_wasserstein, node_weight=0.3, outer=5),
    "mass": partial(partial_fused_gromov_wasserstein, mass=0.15, outer=3),
    "price": partial(partial_fused_gromov_wasserstein, price=0.3, outer=3),
}
every_solver = pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)
both_precisions = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


def random_batch(seed, dtype, pairs=19, n=7, m=9, directed=False):
    """More pairs than a block holds, with uneven weights and holes in the masks."""
    rand = partial(torch.rand, pairs, generator=torch.Generator().manual_seed(seed), dtype=dtype)
    masks = [(rand(size) < 0.7).index_fill(1, torch.tensor(2), True) for size in (n, m)]
    weights = {"source_weights": 0.2 + rand(n), "target_weights": 0.2 + rand(m)}
    cost, source, target = rand(n, m), rand(n, n), rand(m, m)
    if not directed:
        source, target = (source + source.mT) / 2, (target + target.mT) / 2
    return [cost, source, target, *masks], weights


def assert_as_in_torch(found, solve, batch, **options):
    costs = [cost.double().requires_grad_() for cost in batch[:3]]
    expected = solve(*costs, *batch[3:], detach_plan=False, **options)
    tolerance = 1e-4 if found.plan.dtype == torch.float32 else 1e-9
    close = partial(torch.testing.assert_close, atol=tolerance, rtol=tolerance, check_dtype=False)
    close((found.plan, found.distance), (expected.plan.detach(), expected.distance.detach()))
    assert torch.equal(found.converged, expected.converged)


@every_solver
@both_precisions
@pytest.mark.parametrize(("epsilon", "scalings"), [(None, 2), (0.5, 1), (0.2, 3)])
def test_usual_problems_need_no_logarithms(solve, dtype, epsilon, scalings, monkeypatch):
    batch, weights = random_batch(scalings, dtype)
    options = weights | {"epsilon": epsilon, "scalings": scalings}
    with monkeypatch.context() as patch:
        patch.setattr("otgm.transport.proximal.solve_in_logs", None)
        patch.setattr("otgm.transport.partial.descend", None)
        found = solve(*batch, **options)
    assert_as_in_torch(found, solve, batch, **options)


@every_solver
@both_precisions
def test_pairs_of_every_sharpness_share_a_batch(solve, dtype):
    batch, _ = random_batch(0, dtype)
    batch[0] *= torch.logspace(-1, 4, len(batch[0]))[:, None, None]
    assert_as_in_torch(solve(*batch, epsilon=0.5), solve, batch, epsilon=0.5)


@pytest.mark.parametrize("name", ["fused", "mass", "price"])
@both_precisions
def test_directed_and_undirected_pairs_share_a_batch(name, dtype):
    batch, _ = random_batch(0, dtype)
    directed, _ = random_batch(0, dtype, directed=True)
    batch[1][::2], batch[2][::3] = directed[1][::2], directed[2][::3]
    assert_as_in_torch(SOLVERS[name](*batch, epsilon=0.5), SOLVERS[name], batch, epsilon=0.5)


@pytest.mark.parametrize("name", ["fused", "price"])
def test_graphs_too_large_for_a_block_get_the_same_answer(name):
    batch, _ = random_batch(0, torch.float64, pairs=1, n=4, m=MOST_NODES + 1)
    batch[4][:, 6:] = False
    whole = SOLVERS[name](*batch)
    cut = SOLVERS[name](batch[0][:, :, :6], batch[1], batch[2][:, :6, :6], batch[3], batch[4][:, :6])
    torch.testing.assert_close((whole.plan[:, :, :6], whole.distance), (cut.plan, cut.distance))


@njit
def exponentiate(values):
    for first in range(0, len(values), BYTES // values.itemsize):
        scatter(values, first, 0, math.exp(gather(values, first, 0, values)))


@pytest.mark.parametrize("bits", LOWEST_EXPONENT)
def test_the_exponential_of_lanes_is_as_exact_as_its_argument(bits):
    lowest = LOWEST_EXPONENT[bits]
    given = np.r_[np.nan, -np.inf, lowest - 1, np.linspace(lowest, -lowest, 1001)].astype(f"float{bits}")
    found = given.copy()
    exponentiate(found)
    np.testing.assert_equal(found[:3], [np.nan, 0, 0])
    error = np.abs(found[3:] / np.exp(given[3:].astype(float)) - 1)
    assert (error <= np.finfo(given.dtype).eps * (2 + np.abs(given[3:]))).all()

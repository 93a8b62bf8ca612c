"""Partial fused Gromov-Wasserstein of a fixed mass, against POT's solver, which takes one pair at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import ot
import torch
from torch import Tensor

from benchmarks.fgw import ALPHA, CHOICES, EFFORTS, STRUCTURE_NOISE, WIDTH, one_by_one
from benchmarks.harness import Solver, compare, not_run
from benchmarks.lsp_pairs import JOINTS, NO_LSP, lsp_pairs
from benchmarks.plan_quality import Quality, share_of_gain, share_of_truth
from benchmarks.planted import noisy_copy, planted_matchings
from otgm.transport import cosine_cost, partial_fused_gromov_wasserstein

BATCH, NODES, OUTLIERS = 512, 20, 5
# At the second, POT's converged plans barely reach the bar, so the last tenths of a percent set the times.
NOISE, MORE_NOISE = 0.45, 0.5
HIDDEN_JOINTS = 2
STRICTNESS = 1, 2, 3, 5, 10, 30, 100, 10**4, 10**8


def ours(costs: Sequence[Tensor], mass: float, **setting: Any) -> Tensor:
    cost, source, target = costs
    weights = torch.full(cost.shape[:2], 1 / cost.shape[1], dtype=torch.float64)
    setting |= {"source_weights": weights, "target_weights": weights, "mass": mass}
    return partial_fused_gromov_wasserstein(cost, source, target, node_weight=1 - ALPHA, **setting).plan


def pot_loop(problems: list[tuple[np.ndarray, ...]], mass: float, strictness: int) -> Tensor:
    """The number of its exact steps follows `tol`, since a low `numItermax` cuts each step short too."""
    tolerance = 1 / strictness if strictness > 1 else np.inf  # one step
    solve = partial(ot.gromov.partial_fused_gromov_wasserstein, m=mass, alpha=ALPHA, symmetric=True)
    return torch.from_numpy(np.stack([solve(*problem, tol=tolerance) for problem in problems]))


def race(costs: Sequence[Tensor], mass: float, quality: Quality) -> dict:
    peer = partial(pot_loop, one_by_one(costs), mass)
    return compare(
        Solver("ours", partial(ours, costs, mass), EFFORTS, CHOICES | {"scalings": (1, 2)}),
        [Solver("POT partial_fused_gromov_wasserstein", peer, {"strictness": STRICTNESS})],
        quality,
    )


def planted_case(noise: float) -> dict:
    """The source's first nodes are replaced by outliers, which makes outliers of their copies too."""
    rng = np.random.default_rng(0)
    truth, features = planted_matchings(rng, BATCH, NODES), rng.normal(size=(BATCH, NODES, WIDTH))
    y, z = (torch.tensor(noisy_copy(rng, features, truth, s)).float() for s in (noise, STRUCTURE_NOISE))
    features[:, :OUTLIERS], truth[:, :OUTLIERS] = rng.normal(size=(BATCH, OUTLIERS, WIDTH)), -1
    x = torch.tensor(features).float()
    costs = cosine_cost(x, y), cosine_cost(x, x), cosine_cost(z, z)
    return race(costs, 1 - OUTLIERS / NODES, share_of_truth(truth))


def lsp_case() -> dict:
    """Each pose hides some joints that the other shows."""
    if (pairs := lsp_pairs(BATCH)) is None:
        return not_run(NO_LSP)
    joints, pair = planted_matchings(np.random.default_rng(1), BATCH, JOINTS), np.arange(BATCH)[:, None]
    rows, columns = joints[:, HIDDEN_JOINTS:], pairs.truth[pair, joints[:, :-HIDDEN_JOINTS]]
    sides = (rows, columns), (rows, rows), (columns, columns)
    costs = [
        cost[pair[:, :, None], left[:, :, None], right[:, None]]
        for cost, (left, right) in zip(pairs.costs, sides, strict=True)
    ]
    matches = JOINTS - 2 * HIDDEN_JOINTS
    mass = matches / rows.shape[1]
    exact = pot_loop(one_by_one(costs), mass, max(STRICTNESS))
    return race(costs, mass, share_of_gain(costs, ALPHA, matches, exact))


def cases() -> dict[str, Callable[[], dict]]:
    return {
        f"partial_fgw-{BATCH}x{NODES}": partial(planted_case, NOISE),
        f"partial_fgw-{BATCH}x{NODES}-noisier": partial(planted_case, MORE_NOISE),
        f"partial_fgw-lsp-{BATCH}x{JOINTS - HIDDEN_JOINTS}": lsp_case,
    }

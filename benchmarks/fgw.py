"""Fused Gromov-Wasserstein on planted matchings and on LSP, against POT's batch solver and its loop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import ot
import torch
from torch import Tensor

from benchmarks.harness import FEWEST_PROBLEMS, SIZES, Solver, compare_in_batches, not_run
from benchmarks.lsp_pairs import JOINTS, NO_LSP, lsp_pairs
from benchmarks.plan_quality import Quality, share_of_gain, share_of_truth
from benchmarks.planted import noisy_copy, planted_matchings
from otgm.transport import cosine_cost, fused_gromov_wasserstein

WIDTH, NODE_NOISE, STRUCTURE_NOISE = 8, 0.8, 0.1
ALPHA = 0.5  # POT's weight of the structure term
EFFORTS = {"outer": (1, 2, 3, 4, 5, 7, 10, 20), "inner": (1, 2, 3, 5, 10)}
CHOICES = {"epsilon": (0.01, 0.02, 0.05, 0.1, 0.2)}


def ours(*costs: Tensor, **setting: Any) -> Tensor:
    # POT doubles the structure term when it linearises and the appendix does not: this weight is equivalent.
    return fused_gromov_wasserstein(*costs, node_weight=(1 - ALPHA) / (1 + ALPHA), **setting).plan


def pot_batch(
    cost: Tensor, source: Tensor, target: Tensor, *, epsilon: float, outer: int, inner: int
) -> Tensor:
    settings = {"reg": epsilon, "max_iter": outer, "max_iter_inner": inner, "symmetric": True}
    return ot.batch.solve_gromov_batch(source, target, M=cost, alpha=ALPHA, grad="detach", **settings).plan


def one_by_one(costs: Sequence[Tensor]) -> list[tuple[np.ndarray, ...]]:
    """Each pair's C, Cx and Cy, as POT's exact solvers want them."""
    return list(zip(*(cost.double().numpy() for cost in costs), strict=True))


def pot_loop(*costs: Tensor, outer: int) -> Tensor:
    solve = partial(ot.gromov.fused_gromov_wasserstein, alpha=ALPHA, symmetric=True, max_iter=outer)
    return torch.from_numpy(np.stack([solve(*problem) for problem in one_by_one(costs)]))


def race(costs: Sequence[Tensor], batch: int, quality: Quality) -> dict:
    return compare_in_batches(
        list(zip(*(cost.split(batch) for cost in costs), strict=True)),
        Solver("ours", ours, EFFORTS, CHOICES),
        [
            Solver("POT solve_gromov_batch", pot_batch, EFFORTS, CHOICES),
            Solver("POT fused_gromov_wasserstein", pot_loop, {"outer": EFFORTS["outer"]}),
        ],
        lambda plans: quality(torch.cat(plans)),
    )


def planted_case(batch: int, nodes: int) -> dict:
    rng, problems = np.random.default_rng(0), max(batch, FEWEST_PROBLEMS)
    truth, features = planted_matchings(rng, problems, nodes), rng.normal(size=(problems, nodes, WIDTH))
    x = torch.tensor(features).float()
    y, z = (torch.tensor(noisy_copy(rng, features, truth, s)).float() for s in (NODE_NOISE, STRUCTURE_NOISE))
    return race((cosine_cost(x, y), cosine_cost(x, x), cosine_cost(z, z)), batch, share_of_truth(truth))


def lsp_case(batch: int) -> dict:
    if (pairs := lsp_pairs(batch)) is None:
        return not_run(NO_LSP)
    costs = pairs.costs
    exact = pot_loop(*costs, outer=1000)
    return race(costs, batch, share_of_gain(costs, ALPHA, JOINTS, exact))


def cases() -> dict[str, Callable[[], dict]]:
    planted = {f"fgw-{batch}x{nodes}": partial(planted_case, batch, nodes) for batch, nodes in SIZES}
    return planted | {f"fgw-lsp-512x{JOINTS}": partial(lsp_case, 512)}

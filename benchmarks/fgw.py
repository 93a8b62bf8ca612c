"""Fused Gromov-Wasserstein on planted matchings and on LSP, against POT's batch solver."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import ot
import torch
from torch import Tensor

from benchmarks.harness import FEWEST_PROBLEMS, GOOD_QUALITY, SIZES, Solver, compare_in_batches
from benchmarks.planted import noisy_copy, planted_matchings, recovered
from otgm.transport import cosine_cost, fused_gromov_wasserstein, hungarian

WIDTH, NODE_NOISE, STRUCTURE_NOISE = 8, 0.8, 0.1
EFFORTS = {"outer": (1, 2, 3, 4, 5, 7, 10, 20), "inner": (1, 2, 3, 5, 10)}
CHOICES = {"epsilon": (0.01, 0.02, 0.05, 0.1, 0.2)}


def ours(*costs: Tensor, alpha: float, **setting: float) -> Tensor:
    # POT doubles the structure term when it linearises and the appendix does not: this weight is equivalent.
    return fused_gromov_wasserstein(*costs, node_weight=(1 - alpha) / (1 + alpha), **setting).plan


def pot_batch(
    cost: Tensor, source: Tensor, target: Tensor, *, alpha: float, epsilon: float, outer: int, inner: int
) -> Tensor:
    settings = {"reg": epsilon, "max_iter": outer, "max_iter_inner": inner, "symmetric": True}
    return ot.batch.solve_gromov_batch(source, target, M=cost, alpha=alpha, grad="detach", **settings).plan


def race(costs: Sequence[Tensor], truth: np.ndarray, batch: int, alpha: float, bar: float) -> dict:
    def quality(plans: list[Tensor]) -> float:
        return recovered(truth, [hungarian(torch.cat(plans).nan_to_num())])

    return compare_in_batches(
        list(zip(*(cost.split(batch) for cost in costs), strict=True)),
        Solver("ours", partial(ours, alpha=alpha), EFFORTS, CHOICES),
        [Solver("POT solve_gromov_batch", partial(pot_batch, alpha=alpha), EFFORTS, CHOICES)],
        quality,
        bar,
    )


def planted_case(batch: int, nodes: int) -> dict:
    rng, problems = np.random.default_rng(0), max(batch, FEWEST_PROBLEMS)
    truth, features = planted_matchings(rng, problems, nodes), rng.normal(size=(problems, nodes, WIDTH))
    x = torch.tensor(features).float()
    y, z = (torch.tensor(noisy_copy(rng, features, truth, s)).float() for s in (NODE_NOISE, STRUCTURE_NOISE))
    return race((cosine_cost(x, y), cosine_cost(x, x), cosine_cost(z, z)), truth, batch, 0.5, GOOD_QUALITY)


def cases() -> dict[str, Callable[[], dict]]:
    return {f"fgw-{batch}x{nodes}": partial(planted_case, batch, nodes) for batch, nodes in SIZES}

"""Fused Gromov-Wasserstein on planted matchings, against POT's loop and batch solver."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import ot
import torch
from torch import Tensor

from benchmarks.harness import FEWEST_PROBLEMS, SIZES, compare_in_batches, noisy_copy, planted_matchings
from otgm.transport import cosine_cost, fused_gromov_wasserstein, hungarian

WIDTH, NODE_NOISE, STRUCTURE_NOISE = 8, 0.9, 0.1
# POT doubles the structure term when it linearises and the appendix does not: these weights are equivalent.
ALPHA, NODE_WEIGHT = 1 / 2, 1 / 3


def ours(*costs: Tensor) -> Tensor:
    return fused_gromov_wasserstein(*costs, node_weight=NODE_WEIGHT, epsilon=0.1, outer=3, inner=3).plan


def pot_loop(*costs: Tensor) -> np.ndarray:
    solve = partial(ot.gromov.fused_gromov_wasserstein, alpha=ALPHA, symmetric=True, max_iter=10)
    return np.stack([solve(*problem) for problem in zip(*(c.double().numpy() for c in costs), strict=True)])


def pot_batch(cost: Tensor, source: Tensor, target: Tensor, *, outer: int, inner: int) -> Tensor:
    settings = {"reg": 0.1, "max_iter": outer, "max_iter_inner": inner, "symmetric": True, "grad": "detach"}
    return ot.batch.solve_gromov_batch(source, target, M=cost, alpha=ALPHA, **settings).plan


def case(batch: int, nodes: int) -> dict:
    rng, problems = np.random.default_rng(0), max(batch, FEWEST_PROBLEMS)
    truth, features = planted_matchings(rng, problems, nodes), rng.normal(size=(problems, nodes, WIDTH))
    x = torch.tensor(features).float()
    y, z = (torch.tensor(noisy_copy(rng, features, truth, s)).float() for s in (NODE_NOISE, STRUCTURE_NOISE))
    costs = cosine_cost(x, y), cosine_cost(x, x), cosine_cost(z, z)
    batches = list(zip(*(cost.split(batch) for cost in costs), strict=True))

    peers: dict[str, Callable] = {"POT loop": pot_loop}
    for outer, inner in ((3, 1), (4, 1), (5, 1), (7, 1), (10, 1), (20, 1), (5, 2), (10, 3), (10, 10)):
        peers[f"POT batch, {outer}x{inner} iterations"] = partial(pot_batch, outer=outer, inner=inner)
    return compare_in_batches(
        f"fgw-{batch}x{nodes}", batches, ours, peers, lambda plans: hungarian(torch.as_tensor(plans)), truth
    )


def cases() -> Iterator[dict]:
    return (case(*size) for size in SIZES)

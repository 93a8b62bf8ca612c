"""How good transport plans (B,n,n) are, judged by the matchings that they round to."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from otgm.transport import hungarian

Quality = Callable[[Tensor], float]


def _rounded(plans: Tensor, matches: int) -> Tensor:
    """Zeros and ones: the heaviest `matches` of each plan's best one-to-one matching."""
    plans = plans.double().nan_to_num()
    targets = hungarian(plans)
    sources = plans.gather(2, targets[:, :, None])[:, :, 0].topk(matches).indices
    rounded = torch.zeros_like(plans)
    rounded[torch.arange(len(plans))[:, None], sources, targets.gather(1, sources)] = 1
    return rounded


def share_of_truth(truth: np.ndarray) -> Quality:
    """The share of the true matches that are found. `truth` (B,n) is -1 for a node without a partner."""
    true = torch.tensor(truth[:, :, None] == np.arange(truth.shape[1]))
    return lambda plans: float(_rounded(plans, int(true[0].sum()))[true].mean())


def share_of_gain(costs: Sequence[Tensor], alpha: float, matches: int, reference: Tensor) -> Quality:
    """By the fused objective: 0 for the matchings of the node costs alone, and 1 for the reference plans."""
    cost, source, target = (matrices.double() for matrices in costs)

    def objective(plans: Tensor) -> float:
        plans = _rounded(plans, matches) / cost.shape[1]
        squares = source.square() @ plans.sum(2, True) + plans.sum(1, True) @ target.square().mT
        gaps = squares - 2 * source @ plans @ target.mT
        return float((((1 - alpha) * cost + alpha * gaps) * plans).sum())

    start, goal = objective(-cost), objective(reference)
    return lambda plans: (start - objective(plans)) / (start - goal)

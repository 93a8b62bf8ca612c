"""Small pairs of graphs for the transport solvers."""

import torch
from qap_problems import stack_padded

from otgm.transport import cosine_cost


def problem(n, m, seed=0, dtype=torch.float64):
    """Costs for one pair whose first min(n, m) nodes are noisy copies of each other."""
    x, noise = torch.randn(2, 1, max(n, m), 8, generator=torch.Generator().manual_seed(seed), dtype=dtype)
    x, y = x[:, :n], (x + 0.1 * noise)[:, :m]
    return [cosine_cost(a, b).requires_grad_() for a, b in ((x, y), (x, x), (y, y))]


def padded(problems):
    """NaN in the padding, which here comes first."""
    costs = [
        stack_padded([c[0].detach().flip(0, 1) for c in part]).flip(1, 2)
        for part in zip(*problems, strict=True)
    ]
    return [c.requires_grad_() for c in costs] + [~c.diagonal(dim1=1, dim2=2).isnan() for c in costs[1:]]


def arrays(costs):
    return [cost[0].detach().numpy() for cost in costs]

"""The edge denoiser: a learned hard-concrete gate on every directed edge."""

import math

import torch
from torch import Tensor, nn

TEMPERATURE = 0.67
LOW, HIGH = -0.1, 1.1  # the stretch that lets a gate reach exactly 0 and 1
PENALTY_WEIGHT = 0.01


class EdgeDenoiser(nn.Module):
    """gate = clip(γ + (ζ − γ)·t, 0, 1), for the logit a = Linear[ReLU(A x_i); ReLU(B x_j)] of edge i→j.

    In training t = sigmoid((logit(v) + a) / τ) with v ~ U(0, 1); otherwise t = sigmoid(a).
    """

    def __init__(self, width: int, hidden: int = 32) -> None:
        super().__init__()
        self.sender = nn.Linear(width, hidden)
        self.receiver = nn.Linear(width, hidden)
        self.logit = nn.Linear(2 * hidden, 1)
        nn.init.constant_(self.logit.bias, 2.0)  # start with most edges open

    def forward(self, nodes: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        """(E,) gates for (N, d) nodes and (2, E) edges, and the penalty on the share of open gates (L₀)."""
        ends = self.sender(nodes).relu().index_select(0, edges[0])
        ends = torch.cat([ends, self.receiver(nodes).relu().index_select(0, edges[1])], 1)
        logits = self.logit(ends).squeeze(1)
        if self.training:
            soft = torch.sigmoid((torch.rand_like(logits).logit(1e-6) + logits) / TEMPERATURE)
        else:
            soft = torch.sigmoid(logits)
        open_chance = torch.sigmoid(logits - TEMPERATURE * math.log(-LOW / HIGH))
        penalty = PENALTY_WEIGHT * open_chance.sum() / max(len(logits), 1)
        return (LOW + (HIGH - LOW) * soft).clamp(0, 1), penalty

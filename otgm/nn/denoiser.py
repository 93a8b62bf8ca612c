"""Two denoisers, which remove edges from a graph: one learns from its own task, one from the method's."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from otgm.nn.frame import FRAME

TEMPERATURE = 0.67
LOW, HIGH = -0.1, 1.1  # the stretch that lets a gate reach exactly 0 and 1
PENALTY_WEIGHT = 0.01
DROPOUT = 0.7  # with less, the network memorises the displaced keypoints of a small set
DECOY_DISTANCE = (12.0, 100.0)  # pixels
DOUBT_AT = -0.25  # the score at which belief in a keypoint is ½
SHARPNESS = 4.0  # how fast belief changes there


def decoy_points(points: Tensor) -> Tensor:
    """(N, 2) points, each moved by a random distance in a random direction, and reflected at the border."""
    distance = torch.empty_like(points[:, :1]).uniform_(*DECOY_DISTANCE)
    moved = points.detach() + distance * functional.normalize(torch.randn_like(points))
    return FRAME - (FRAME - moved.abs()).abs()


class SelfSupervisedDenoiser(nn.Module):
    """Learns what a keypoint looks like, by telling each from a decoy: a copy that it displaced itself.

    A keypoint of score s is believed with chance b = sigmoid(SHARPNESS·(s − DOUBT_AT)). In training an edge
    i→j is kept with chance b_i·b_j; otherwise it is kept if that exceeds ½. No correspondence, no noise mask
    and no gradient of the method's loss reaches this network.
    """

    def __init__(self, channels: int, hidden: int = 32) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.BatchNorm1d(channels, affine=False),
            nn.Dropout(DROPOUT),
            nn.Linear(channels, hidden),
            nn.ReLU(),
            nn.Linear(hidden, 1),
        )

    def forward(self, features: Tensor, decoys: Tensor | None) -> tuple[Tensor, Tensor]:
        """(N,) beliefs for the (N, channels) backbone features, and the loss against those of the decoys."""
        seen = features if decoys is None else torch.cat([features, decoys])
        scores = self.layers(seen.detach()).squeeze(1)
        own, displaced = scores[: len(features)], scores[len(features) :]
        loss = functional.softplus(torch.cat([-own, displaced])).mean() * (decoys is not None)
        return torch.sigmoid(SHARPNESS * (own.detach() - DOUBT_AT)), loss

    def gates(self, belief: Tensor, edges: Tensor) -> Tensor:
        """(E,) zeros and ones."""
        chance = belief[edges].prod(0)
        return (chance > (torch.rand_like(chance) if self.training else 0.5)).to(chance)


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

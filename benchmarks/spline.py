"""The spline layer, forward and backward, against all 25 kernels on every node in plain torch."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks.harness import Solver, compare
from benchmarks.planted import delaunay_edges
from otgm.nn.spline import GRID, SplineBasis, SplineConv

WIDTH, GRAPHS, NODES = 1024, 16, 10
SPREAD = 144  # pixels of 256; ten uniform points then span about 118, as Willow's keypoints do


def dense(layer: SplineConv, x: Tensor, edges: Tensor, pseudo: Tensor) -> Tensor:
    position = pseudo * (GRID - 1)
    cell = position.floor().clamp(max=GRID - 2)
    corners = cell[:, None] + torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]])
    shares = (1 - (position[:, None] - corners).abs()).prod(2)
    kernels = (corners[..., 0] + GRID * corners[..., 1]).long()
    # A plain `x @ weight` would copy the weights to fold them into one matrix.
    products = torch.bmm(x.expand(len(layer.weight), -1, -1), layer.weight)
    messages = (shares[:, :, None] * products[kernels, edges[0, :, None]]).sum(1)
    targets = edges[1, :, None].expand_as(messages)
    pooled = torch.zeros_like(products[0]).scatter_reduce(0, targets, messages, "amax", include_self=False)
    return pooled + x @ layer.root + layer.bias


def ours(layer: SplineConv, x: Tensor, edges: Tensor, pseudo: Tensor) -> Tensor:
    return layer(x, SplineBasis(edges, pseudo, len(x)))


def case() -> dict:
    torch.manual_seed(0)
    points = np.random.default_rng(0).uniform(0, SPREAD, (GRAPHS, NODES, 2))
    edges = torch.tensor(np.vstack([delaunay_edges(graph) + NODES * g for g, graph in enumerate(points)]).T)
    positions = torch.tensor(points).flatten(0, 1).float()
    pseudo = 0.5 + (positions[edges[0]] - positions[edges[1]]) / 512
    layer, x = SplineConv(WIDTH, WIDTH), torch.randn(GRAPHS * NODES, WIDTH, requires_grad=True)

    def step(convolve: Callable[..., Tensor]) -> list[Tensor]:
        out = convolve(layer, x, edges, pseudo)
        return [out.detach(), *torch.autograd.grad(out.square().sum(), [x, *layer.parameters()])]

    layer.double()
    exact = dense(layer, x.double(), edges, pseudo.double()).detach()
    layer.float()

    def agreement(results: list[Tensor]) -> float:
        return round(1 - float((results[0] - exact).norm() / exact.norm()), 5)

    peer = Solver("torch, all 25 kernels", partial(step, dense))
    return compare(Solver("ours", partial(step, ours)), [peer], agreement)


def cases() -> dict[str, Callable[[], dict]]:
    return {"spline": case}

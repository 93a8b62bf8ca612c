"""Random matching problems with BBGM's costs on Delaunay graphs."""

import numpy as np
import torch
from scipy.spatial import Delaunay
from torch.nn.utils.rnn import pad_sequence


def delaunay_edges(points):
    linked = 1 - np.eye(len(points))
    if len(points) > 3:
        linked[:] = 0
        for triangle in Delaunay(points).simplices:
            linked[triangle, np.roll(triangle, 1)] = linked[np.roll(triangle, 1), triangle] = 1
    return np.argwhere(linked)


def bbgm_problem(rng, n, m):
    """From untrained to well-trained features; half have the margin, a quarter the backward pass's ±10."""
    size, width = max(n, m), 16
    order = rng.permutation(size)[:m]
    points, features = rng.random((size, 2)), rng.normal(size=(size, width))
    noise = rng.choice([0.3, 1, 3])
    moved = points[order] + rng.normal(0, 0.08, (m, 2))
    x, y = features[:n], (features[order] + noise * rng.normal(size=(m, width))) / np.hypot(1, noise)
    source, target = delaunay_edges(points[:n]), delaunay_edges(moved)

    def affinity(left, right):
        gate = np.tanh(rng.normal(rng.choice([0, 1]), 1, width)) * rng.choice([0.02, 0.2, 1])
        return np.logaddexp(0, (left * gate) @ right.T) - 0.5

    nodes = -affinity(x, y)
    edges = -0.5 * affinity(x[source[:, 0]] - x[source[:, 1]], y[target[:, 0]] - y[target[:, 1]])
    truth = np.arange(n)[:, None] == order
    stage = rng.integers(4)
    return nodes + (stage >= 2) * truth + (stage == 3) * 10 * (1 - 2 * truth), edges, source, target


def stack_padded(matrices):
    stack = matrices[0].new_full(
        (len(matrices), *np.max([each.shape for each in matrices], axis=0)), torch.nan
    )
    for into, matrix in zip(stack, matrices, strict=True):
        into[: matrix.shape[0], : matrix.shape[1]] = matrix
    return stack


def padded_batch(problems):
    """The arguments of `solve_qap`, with NaN in the padding of the costs."""
    nodes, edges, sources, targets = (
        [torch.as_tensor(a) for a in part] for part in zip(*problems, strict=True)
    )
    return (
        stack_padded(nodes),
        stack_padded(edges),
        *(pad_sequence(ends, batch_first=True, padding_value=-1) for ends in (sources, targets)),
        *(pad_sequence([torch.ones(c.shape[axis], dtype=bool) for c in nodes], True) for axis in (0, 1)),
    )

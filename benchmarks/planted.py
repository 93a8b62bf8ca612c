"""Parts of problems whose right matching is known."""

import numpy as np
from scipy.spatial import Delaunay


def delaunay_edges(points: np.ndarray) -> np.ndarray:
    starts, neighbours = Delaunay(points).vertex_neighbor_vertices
    return np.c_[np.repeat(np.arange(len(points)), np.diff(starts)), neighbours]


def planted_matchings(rng: np.random.Generator, problems: int, nodes: int) -> np.ndarray:
    return rng.permuted(np.tile(np.arange(nodes), (problems, 1)), axis=1)


def noisy_copy(rng: np.random.Generator, values: np.ndarray, truth: np.ndarray, noise: float) -> np.ndarray:
    """`values` (B,n,d) with row i moved to row truth[i], plus Gaussian noise."""
    moved = np.take_along_axis(values, truth.argsort(1)[:, :, None], axis=1)
    return moved + rng.normal(0, noise, values.shape)

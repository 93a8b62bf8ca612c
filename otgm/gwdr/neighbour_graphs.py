"""Neighbour graphs of a point cloud."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

TIED = 1e-10  # distances within this share of each other are equal


def neighbour_graph(points: np.ndarray, neighbours: int, decay: float) -> sparse.csr_array:
    """Each point joined to its nearest neighbours, the r-th with weight r^−decay, then symmetrised.

    Equally distant neighbours share their ranks' weights, up to three times `neighbours` of them.
    """
    distances, indices = _nearest(points, 3 * neighbours)
    ranks = np.arange(1.0, indices.shape[1] + 1)
    weights = np.broadcast_to(np.where(ranks <= neighbours, ranks**-decay, 0), indices.shape)
    tie = np.cumsum(np.diff(distances, prepend=-1) > TIED * distances) - 1
    shared = np.bincount(tie, weights.ravel()) / np.bincount(tie)
    return _symmetrised(shared[tie], indices)


def entropic_graph(points: np.ndarray, perplexity: float) -> sparse.csr_array:
    """t-SNE's affinity: Gaussian rows of the given perplexity over 3·perplexity neighbours, symmetrised.

    It sums to N. The perplexity is lowered to (N − 1) / 3 where there are too few points for it.
    """
    perplexity = max(1.0, min(perplexity, (len(points) - 1) / 3))
    distances, indices = _nearest(points, int(3 * perplexity))
    gaps = np.square(distances) - np.square(distances[:, :1])
    gaps /= np.where(gaps[:, -1:] > 0, gaps[:, -1:], 1)
    log_precision, width = np.zeros((len(points), 1)), 16.0
    for _ in range(24):  # bisection, all rows at once
        energies = gaps * np.exp(log_precision)
        rows = np.exp(-energies)
        totals = rows.sum(axis=1, keepdims=True)
        rows /= totals
        entropy = np.log(totals) + (rows * energies).sum(axis=1, keepdims=True)
        log_precision += np.where(entropy > np.log(perplexity), width, -width)
        width /= 2
    return _symmetrised(rows, indices)


def _nearest(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices (N, at most `count`) of the nearest other points. A lone point is its own."""
    if len(points) == 1:
        return np.zeros((1, 1)), np.zeros((1, 1), dtype=int)
    return NearestNeighbors(n_neighbors=min(count, len(points) - 1)).fit(points).kneighbors()


def _symmetrised(weights: np.ndarray, indices: np.ndarray) -> sparse.csr_array:
    points, count = indices.shape
    directed = sparse.csr_array(
        (weights.ravel(), indices.ravel(), np.arange(points + 1) * count), (points, points)
    )
    directed.eliminate_zeros()
    return (directed + directed.T) / 2

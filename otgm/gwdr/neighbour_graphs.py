"""Neighbour graphs of a point cloud, and the heat-kernel features of a graph."""

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh
from sklearn.neighbors import NearestNeighbors

SMALL_GRAPH = 400  # up to here a dense eigensolver is the faster one


def neighbour_graph(points: np.ndarray, neighbours: int, decay: float) -> sparse.csr_array:
    """Each point joined to its nearest neighbours, the r-th with weight r^−decay, then symmetrised."""
    count = min(neighbours, len(points) - 1)
    indices = NearestNeighbors(n_neighbors=count).fit(points).kneighbors(return_distance=False)
    return _symmetrised(np.broadcast_to(np.arange(1.0, count + 1) ** -decay, indices.shape), indices)


def entropic_graph(points: np.ndarray, perplexity: float) -> sparse.csr_array:
    """t-SNE's affinity: Gaussian rows of the given perplexity over 3·perplexity neighbours, symmetrised.

    It sums to N. The perplexity is lowered to (N − 1) / 3 where there are too few points for it.
    """
    perplexity = max(1.0, min(perplexity, (len(points) - 1) / 3))
    search = NearestNeighbors(n_neighbors=min(int(3 * perplexity), len(points) - 1)).fit(points)
    distances, indices = search.kneighbors()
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


def _symmetrised(weights: np.ndarray, indices: np.ndarray) -> sparse.csr_array:
    points, count = indices.shape
    directed = sparse.csr_array(
        (weights.ravel(), indices.ravel(), np.arange(points + 1) * count), (points, points)
    )
    return (directed + directed.T) / 2


def doubly_stochastic(graph: sparse.csr_array) -> sparse.csr_array:
    """D A D with rows that sum to 1, or as near as 100 symmetric Sinkhorn iterations come."""
    scale = np.ones(graph.shape[0])
    for _ in range(100):
        sums = scale * (graph @ scale)
        sums[sums == 0] = 1
        if np.abs(sums - 1).max() < 1e-6:
            break
        scale /= np.sqrt(sums)
    return sparse.csr_array(graph * scale * scale[:, None])


def leading_eigenpairs(matrix: np.ndarray | sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of a symmetric matrix, falling, and their vectors as columns."""
    size = matrix.shape[0]
    start = np.random.default_rng(0).normal(size=size)
    if size <= max(SMALL_GRAPH, 3 * count):
        values, vectors = eigh(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())
    elif (matrix @ start).any():
        values, vectors = eigsh(matrix, count, which="LA", tol=1e-6, v0=start)
    else:  # Lanczos cannot start on the zero matrix, which constant data give
        values, vectors = np.zeros(count), np.eye(size, count)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def _graph_spectrum(graph: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`leading_eigenpairs` a component at a time: each has the eigenvalue 1, and Lanczos misses repeats."""
    _, component = connected_components(graph, directed=False)
    pairs = []
    for largest in np.argsort(-np.bincount(component), kind="stable")[:count]:
        members = np.flatnonzero(component == largest)
        values, vectors = leading_eigenpairs(graph[members][:, members], count)
        pairs += [(value, members, vector) for value, vector in zip(values, vectors.T, strict=True)]
    pairs = sorted(pairs, key=lambda pair: -pair[0])[:count]
    basis = np.zeros((graph.shape[0], len(pairs)))
    for column, (_, members, vector) in enumerate(pairs):
        basis[members, column] = vector
    return np.array([pair[0] for pair in pairs]), basis


def heat_features(graph: sparse.csr_array, clusters: int) -> np.ndarray:
    """H with unit rows: HHᵀ is the normalised heat kernel at the time that resolves `clusters` groups.

    Eigenvector j of the doubly stochastic graph is weighted by exp(−(1 − w_j) / 2g), with g = 1 −
    w_(clusters+1).
    """
    values, vectors = _graph_spectrum(doubly_stochastic(graph), clusters + min(clusters, 20) + 20)
    gap = max(1 - values[min(clusters, len(values) - 1)], 1e-4)
    features = vectors * np.exp(-(values[0] - values) / (2 * gap))
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-300)

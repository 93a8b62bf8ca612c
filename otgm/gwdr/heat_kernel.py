"""The heat kernel of a graph, from its leading eigenpairs."""

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

SMALL_GRAPH = 400  # up to here a dense eigensolver is the faster one


def doubly_stochastic(graph: sparse.csr_array, counts: np.ndarray | int = 1) -> sparse.csr_array:
    """D A D with rows that sum to 1, or as near as 100 symmetric Sinkhorn iterations come.

    Where node i stands for `counts[i]` copies, the result has the spectrum of the graph of all copies.
    """
    scale = np.ones(graph.shape[0])
    for _ in range(100):
        sums = scale * (graph @ (scale * counts))
        sums[sums == 0] = 1
        if np.abs(sums - 1).max() < 1e-6:
            break
        scale /= np.sqrt(sums)
    scale *= np.sqrt(counts)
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


def heat_features(graph: sparse.csr_array, clusters: int, counts: np.ndarray | int = 1) -> np.ndarray:
    """H with unit rows: HHᵀ is the normalised heat kernel at the time that resolves `clusters` groups.

    Eigenvector j of the doubly stochastic graph is weighted by exp(−(1 − w_j) / 2g), where w_j is its
    eigenvalue and g = 1 − w_(clusters+1).
    """
    values, vectors = _graph_spectrum(doubly_stochastic(graph, counts), clusters + min(clusters, 20) + 20)
    gap = max(1 - values[min(clusters, len(values) - 1)], 1e-4)
    features = vectors * np.exp(-(values[0] - values) / (2 * gap))
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-300)

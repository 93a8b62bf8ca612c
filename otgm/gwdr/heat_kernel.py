"""The heat kernel of a graph, from its leading eigenpairs."""

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

from otgm.gwdr.large_spectrum import refined_eigenpairs

SMALL_GRAPH = 400  # up to here a dense eigensolver is the faster one
LARGE_GRAPH = 50_000  # beyond this, Lanczos takes minutes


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
    return scaled(graph, scale * np.sqrt(counts))


def scaled(graph: sparse.csr_array, scale: np.ndarray) -> sparse.csr_array:
    """diag(scale) A diag(scale). It shares the graph's indices, where SciPy's products make two copies."""
    entries = scale[graph.indices]
    entries *= graph.data
    entries *= np.repeat(scale, np.diff(graph.indptr))
    return sparse.csr_array((entries, graph.indices, graph.indptr), graph.shape)


def components(graph: sparse.csr_array) -> tuple[int, np.ndarray]:
    """Of a symmetric graph: their number, and each node's, numbered in the order of their first nodes."""
    count, labels = connected_components(graph, connection="strong")  # this search needs no transposed copy
    firsts = np.unique(labels, return_index=True)[1]
    return count, firsts.argsort().argsort()[labels]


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
    pieces, component = components(graph)
    pairs = []
    for largest in np.argsort(-np.bincount(component), kind="stable")[:count]:
        members = np.flatnonzero(component == largest)
        solve = refined_eigenpairs if len(members) > max(LARGE_GRAPH, 30 * count) else leading_eigenpairs
        values, vectors = solve(graph if pieces == 1 else graph[members][:, members], count)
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
    vectors *= np.exp(-(values[0] - values) / (2 * gap))
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
    return vectors

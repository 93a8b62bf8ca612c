"""The leading eigenpairs of a graph that is too large for Lanczos: those of a coarse copy, refined."""

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import eigsh

MOST_GROUPS = 10_000
SPARE = 6  # further vectors, which keep the filter's edge away from the wanted ones
GAIN = 200  # of one filter; more would leave float32 too little to tell the vectors apart
MOST_DEGREE, MOST_PRODUCTS = 30, 120
SETTLED = 0.03  # of the eigenvalues' distances from 1
ROWS_AT_ONCE = 50_000


def refined_eigenpairs(graph: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues, falling, and their vectors (N, count), approximately.

    The graph A (N, N) is connected and symmetric, with eigenvalues in [−1, 1]. With P the groups of
    `_grouping`, the start is P times the eigenvectors of PᵀAP. Each round applies a Chebyshev polynomial of A
    that damps all below the lowest estimate, and then takes the best vectors of the span (Zhou et al., 2006).
    """
    grouping = _grouping(graph, max(min(graph.shape[0] // 10, MOST_GROUPS), 3 * (count + SPARE)))
    graph = sparse.csr_array((graph.data.astype(np.float32), graph.indices, graph.indptr), graph.shape)
    start = np.random.default_rng(0).normal(size=grouping.shape[1])
    coarse = (grouping.T.tocsr() @ graph @ grouping).astype(float)
    values, vectors = eigsh(coarse, count + SPARE, which="LA", tol=1e-5, v0=start)
    vectors, products = grouping @ vectors.astype(np.float32), 0
    while products < MOST_PRODUCTS:
        edge = float(np.clip(values.min(), -0.5, 1 - 1e-6))
        degree = int(np.clip(np.arccosh(GAIN) / np.arccosh((3 - edge) / (1 + edge)), 2, MOST_DEGREE))
        before = np.sort(values)[::-1]
        values, vectors = _best_in_span(graph, _filtered(graph, vectors, edge, degree))
        products += degree + 1
        if np.abs(values - before)[:count].max() < SETTLED * (1 - values[count - 1]):
            break
    return values[:count], vectors[:, :count]


def _grouping(graph: sparse.csr_array, groups: int) -> sparse.csr_array:
    """P (N, groups), with orthonormal columns. Each node joins the nearest of some random ones."""
    size = graph.shape[0]
    seeds = np.sort(np.random.default_rng(0).permutation(size)[:groups])
    lengths = sparse.csr_array((1 / np.sqrt(graph.data + 1e-300), graph.indices, graph.indptr), graph.shape)
    nearest_seed = dijkstra(lengths, indices=seeds, min_only=True, return_predecessors=True)[2]
    _, group, sizes = np.unique(nearest_seed, return_inverse=True, return_counts=True)
    entries = (1 / np.sqrt(sizes[group])).astype(np.float32)
    return sparse.csr_array((entries, group.astype(np.int32), np.arange(size + 1, dtype=np.int32)))


def _filtered(graph: sparse.csr_array, vectors: np.ndarray, edge: float, degree: int) -> np.ndarray:
    """T(A) V, for the Chebyshev polynomial T that stays within ±1 on [−1, edge]."""
    centre, radius = (edge - 1) / 2, (edge + 1) / 2
    previous, current = vectors, (graph @ vectors - centre * vectors) / radius
    for _ in range(degree - 1):
        following = graph @ current
        following -= centre * current
        following *= 2 / radius
        following -= previous
        previous, current = current, following
    return current


def _best_in_span(graph: sparse.csr_array, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rayleigh-Ritz. The sums are in float64, since the eigenvalues differ in their fifth digit."""
    images, count = graph @ vectors, vectors.shape[1]
    gram, pooled = np.zeros((count, count)), np.zeros((count, count))
    for first in range(0, len(vectors), ROWS_AT_ONCE):
        rows = slice(first, first + ROWS_AT_ONCE)
        block = vectors[rows].astype(float)
        gram += block.T @ block
        pooled += block.T @ images[rows]
    values, mixing = eigh((pooled + pooled.T) / 2, gram)
    return values[::-1], vectors @ mixing[:, ::-1].astype(np.float32)

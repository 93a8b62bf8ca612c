"""Nearest neighbours: exact while that is quick, and beyond from an inverted-file index of Faiss."""

from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

EXACT_POINTS = 50_000
FEW_DIMENSIONS = 4  # in which a k-d tree is quick at any size
WANTED_RECALL, MOST_PROBES = 0.97, 32
TRIAL_QUERIES = 300
QUERIES_AT_ONCE = 20_000


def nearest(points: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices (queries, count) of the nearest points, the nearest first."""
    if _is_exact(points, queries):
        return _exact(points, queries, count)
    return _approximate(points, queries, count)


def nearest_others(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest`, for each point among the others, of which it gives at most all. A lone one is its own."""
    if len(points) == 1:
        return np.zeros((1, 1)), np.zeros((1, 1), dtype=int)
    count = min(count, len(points) - 1)
    if _is_exact(points, points):
        return NearestNeighbors(n_neighbors=count).fit(points).kneighbors()
    distances, indices = _approximate(points, points, count + 1)
    others = indices != np.arange(len(points))[:, None]
    others[others.all(axis=1), -1] = False  # near-copies have crowded the point itself out
    return distances[others].reshape(-1, count), indices[others].reshape(-1, count)


def recall(found: np.ndarray, true: np.ndarray) -> float:
    """The share of the true neighbours (queries, count) that were found."""
    return float((found[:, :, None] == true[:, None]).any(axis=1).mean())


def _is_exact(points: np.ndarray, queries: np.ndarray) -> bool:
    return len(points) * len(queries) <= EXACT_POINTS**2 or points.shape[1] <= FEW_DIMENSIONS


def _exact(points: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    return NearestNeighbors(n_neighbors=count).fit(points).kneighbors(queries)


def _approximate(points: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The points are divided into 2√N cells, and a query is compared with those in its nearest cells."""
    import faiss  # only here, since it brings an OpenMP runtime of its own

    centre, unit = points.mean(axis=0), np.ptp(points, axis=0).max() or 1.0

    def in_singles(rows: np.ndarray) -> np.ndarray:
        return ((rows - centre) / unit).astype(np.float32)

    cells = min(int(2 * np.sqrt(len(points))), len(points) // 40 + 1)
    random = np.random.default_rng(0)
    index: Any = faiss.index_factory(points.shape[1], f"IVF{cells},Flat")
    index.cp.min_points_per_centroid = 1  # or it prints a warning
    index.train(in_singles(points[random.permutation(len(points))[: 40 * cells]]))
    for first in range(0, len(points), QUERIES_AT_ONCE):
        index.add(in_singles(points[first : first + QUERIES_AT_ONCE]))

    trial = queries[random.permutation(len(queries))[:TRIAL_QUERIES]]
    true, index.nprobe = _exact(points, trial, count)[1], 4
    while (
        index.nprobe < MOST_PROBES and recall(index.search(in_singles(trial), count)[1], true) < WANTED_RECALL
    ):
        index.nprobe += 4

    # Queries of one cell read the same points, which then stay in the CPU's cache.
    parts = np.array_split(queries, len(queries) // QUERIES_AT_ONCE + 1)
    order = np.concatenate([index.quantizer.assign(in_singles(part), 1)[:, 0] for part in parts]).argsort()
    distances, indices = np.empty((len(queries), count)), np.empty((len(queries), count), np.int32)
    for rows in np.array_split(order, len(parts)):
        squares, indices[rows] = index.search(in_singles(queries[rows]), count)
        distances[rows] = unit * np.sqrt(squares, dtype=float)
    short = indices[:, -1] < 0  # its cells held too few points
    if short.any():
        distances[short], indices[short] = _exact(points, queries[short], count)
    return distances, indices

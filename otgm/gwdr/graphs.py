"""Neighbour graphs of a point cloud, with its repeated points and the pieces that it falls into."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances_argmin_min

from otgm.gwdr.heat_kernel import components
from otgm.gwdr.neighbours import nearest_others

ROUNDING = 2.0**-30  # of the typical coordinate; rows that differ by less are copies
TIED = 1e-10  # distances within this share of each other are equal
NEGLIGIBLE = 1e-6  # of the heaviest edge; the eigensolver can't tell a lighter one from none
MOST_EDGES = 30_000_000  # of an entropic graph, before it is symmetrised: about 2 GB at the peak
JOINING_POINTS = 50_000  # the gaps between pieces are measured on a sample of this size
ROWS_AT_ONCE = 5_000


@dataclass(frozen=True)
class DistinctRows:
    """A point cloud as `points[index]`. Copies would otherwise use up each other's neighbours."""

    points: np.ndarray  # (distinct, any), in the order of their first copies
    index: np.ndarray  # (N,)

    @classmethod
    def of(cls, points: np.ndarray) -> Self:
        centred = points - np.median(points, axis=0)
        sizes = np.maximum(centred.max(axis=1), -centred.min(axis=1))
        centred /= ROUNDING * np.median(sizes[sizes > 0]) if sizes.any() else 1.0
        rounded = np.round(centred, out=centred)
        # Sorting whole rows is slow, so only those are compared that lie level along one direction.
        heights = np.einsum("ij,j->i", rounded, np.random.default_rng(0).normal(size=points.shape[1]))
        _, level, crowd = np.unique(heights, return_inverse=True, return_counts=True)
        suspects, original = np.flatnonzero(crowd[level] > 1), np.arange(len(points))
        if not len(suspects):
            return cls(points, original)
        _, first, index = np.unique(rounded[suspects], axis=0, return_index=True, return_inverse=True)
        original[suspects] = suspects[first[index.ravel()]]
        kept, index = np.unique(original, return_inverse=True)
        return cls(points[kept], index)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.index)

    def with_links_among_copies(self, graph: sparse.csr_array) -> sparse.csr_array:
        """`graph` on the distinct points, with a point's other copies as near as its nearest neighbour."""
        if len(self.points) == len(self.index):
            return graph
        nearest = graph.max(axis=1).toarray().ravel() if graph.nnz else 1.0
        return sparse.csr_array(graph + sparse.diags_array(nearest * (1 - 1 / self.counts)))


def neighbour_graph(points: np.ndarray, neighbours: int, decay: float) -> sparse.csr_array:
    """Each point joined to its nearest neighbours, the r-th with weight r^−decay, then symmetrised.

    Equally distant neighbours share their ranks' weights, up to three times `neighbours` of them.
    """
    return _graph(points, 3 * neighbours, partial(_by_rank, neighbours=neighbours, decay=decay))


def _by_rank(distances: np.ndarray, neighbours: int, decay: float) -> np.ndarray:
    ranks = np.arange(1.0, distances.shape[1] + 1)
    weights = np.broadcast_to(np.where(ranks <= neighbours, ranks**-decay, 0), distances.shape)
    tie = np.cumsum(np.diff(distances, prepend=-1) > TIED * distances) - 1
    shared = np.bincount(tie, weights.ravel()) / np.bincount(tie)
    return shared[tie].reshape(distances.shape)


def entropic_graph(points: np.ndarray, perplexity: float) -> sparse.csr_array:
    """t-SNE's affinity: Gaussian rows of the given perplexity over 3·perplexity neighbours, symmetrised.

    It sums to N. The perplexity is lowered to (N − 1) / 3 where there are too few points for it, and to
    `MOST_EDGES` / 3N where there are too many.
    """
    perplexity = max(1.0, min(perplexity, (len(points) - 1) / 3, MOST_EDGES / (3 * len(points))))
    return _graph(points, int(3 * perplexity), partial(_by_perplexity, perplexity=perplexity))


def _by_perplexity(distances: np.ndarray, perplexity: float) -> np.ndarray:
    gaps = np.square(distances) - np.square(distances[:, :1])
    gaps /= np.where(gaps[:, -1:] > 0, gaps[:, -1:], 1)
    log_precision, width = np.zeros((len(distances), 1)), 16.0
    for _ in range(24):  # bisection, all rows at once
        energies = gaps * np.exp(log_precision)
        rows = np.exp(-energies)
        totals = rows.sum(axis=1, keepdims=True)
        rows /= totals
        entropy = np.log(totals) + (rows * energies).sum(axis=1, keepdims=True)
        log_precision += np.where(entropy > np.log(perplexity), width, -width)
        width /= 2
    return rows


def _graph(points: np.ndarray, count: int, weigh: Callable[[np.ndarray], np.ndarray]) -> sparse.csr_array:
    """The symmetrised graph of `count` neighbours. `weigh` turns rows of their distances into weights."""
    entries, indices = nearest_others(points, count)
    for first in range(0, len(entries), ROWS_AT_ONCE):
        rows = slice(first, first + ROWS_AT_ONCE)
        entries[rows] = weigh(entries[rows]) / 2
    index_type = sparse.get_index_dtype(maxval=indices.size)
    starts = np.arange(len(points) + 1, dtype=index_type) * indices.shape[1]
    parts = entries.ravel(), indices.ravel().astype(index_type, copy=False), starts
    directed = sparse.csr_array(parts, (len(points), len(points)))
    directed.eliminate_zeros()
    return directed + directed.T


def find_pieces(graph: sparse.csr_array) -> tuple[int, np.ndarray]:
    """The number of connected pieces of a symmetric graph, and the piece of each node."""
    edges = graph.copy()
    edges.data[edges.data <= NEGLIGIBLE * edges.data.max(initial=0)] = 0
    edges.eliminate_zeros()
    return components(edges)


def join_pieces(points: np.ndarray, piece: np.ndarray, sizes: np.ndarray, groups: int) -> np.ndarray:
    """The group of each piece, once the pieces are joined into `groups` along their minimum spanning tree.

    A graph in more pieces than clusters can't say which pieces belong together, but distances can.
    Joining a and b points over a gap d costs d·ab / (a + b), and the cheapest join comes first. By the gap
    alone, stray pieces would stay apart while whole clusters were joined.
    """
    if len(points) > JOINING_POINTS:
        sample = np.random.default_rng(0).permutation(len(points))[:JOINING_POINTS]
        sample = np.union1d(sample, np.unique(piece, return_index=True)[1])
        points, piece = points[sample], piece[sample]
    ends, gaps = _spanning_tree(points, piece)
    group, sizes = np.arange(len(sizes)), sizes.astype(float)
    while len(gaps) >= groups:
        first, second = sizes[group[ends]].T
        edge = np.argmin(gaps * first * second / (first + second))
        kept, absorbed = group[ends[edge]]
        sizes[kept] += sizes[absorbed]
        group[group == absorbed] = kept
        ends, gaps = np.delete(ends, edge, axis=0), np.delete(gaps, edge)
    return np.unique(group, return_inverse=True)[1]


def _spanning_tree(points: np.ndarray, piece: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Prim's algorithm. Each edge's two pieces (pieces − 1, 2), and the gap between their closest points."""
    outside, newest = np.flatnonzero(piece != 0), 0
    gap, towards = np.full(len(points), np.inf), np.zeros_like(piece)
    ends, gaps = [], []
    while len(outside):
        distances = pairwise_distances_argmin_min(points[outside], points[piece == newest])[1]
        towards[outside[distances < gap[outside]]] = newest
        gap[outside] = np.minimum(gap[outside], distances)
        closest = outside[gap[outside].argmin()]
        newest = piece[closest]
        ends.append((towards[closest], newest))
        gaps.append(gap[closest])
        outside = outside[piece[outside] != newest]
    return np.array(ends), np.array(gaps)

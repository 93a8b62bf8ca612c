"""A neighbour graph in more pieces than clusters can't say which pieces belong together. Distances can."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import pairwise_distances_argmin_min

NEGLIGIBLE = 1e-6  # of the heaviest edge; the eigensolver can't tell a lighter one from none


def find_pieces(graph: sparse.csr_array) -> tuple[int, np.ndarray]:
    """The number of connected pieces, and the piece of each node."""
    edges = graph.copy()
    edges.data = edges.data > NEGLIGIBLE * edges.data.max(initial=0)
    edges.eliminate_zeros()
    return connected_components(edges, directed=False)


def join_pieces(points: np.ndarray, piece: np.ndarray, sizes: np.ndarray, groups: int) -> np.ndarray:
    """The group of each piece, once the pieces are joined into `groups` along their minimum spanning tree.

    Joining a and b points over a gap d costs d·ab / (a + b), and the cheapest join comes first. By the gap
    alone, stray pieces would stay apart while whole clusters were joined.
    """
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

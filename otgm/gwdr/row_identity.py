"""What makes a fit depend on the rows' values alone: an order of our own, and copies taken as one."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from otgm.gwdr.projection import large_offsets, without_offsets

ROUNDING = 2.0**-30  # of the typical coordinate; rows that differ by less are copies


def order_by_value(table: Any) -> np.ndarray:
    """The rows sorted along one fixed direction, so that any shuffle of a table comes to the same table."""
    table = without_offsets(table, large_offsets(table))
    direction = np.random.default_rng(0).normal(size=table.shape[1])
    # Not BLAS, which rounds a row differently according to its place.
    heights = table @ direction if sparse.issparse(table) else np.einsum("ij,j->i", table, direction)
    return np.argsort(heights, kind="stable")


@dataclass(frozen=True)
class DistinctRows:
    """A point cloud as `points[index]`. Copies would otherwise use up each other's neighbours."""

    points: np.ndarray  # (distinct, any), in the order of their first copies
    index: np.ndarray  # (N,)

    @classmethod
    def of(cls, points: np.ndarray) -> Self:
        centred = points - np.median(points, axis=0)
        sizes = np.abs(centred).max(axis=1)
        unit = ROUNDING * np.median(sizes[sizes > 0]) if sizes.any() else 1.0
        _, first, index = np.unique(np.round(centred / unit), axis=0, return_index=True, return_inverse=True)
        kept, index = np.unique(first[index.ravel()], return_inverse=True)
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

"""Keypoints to graphs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from scipy.spatial import Delaunay, QhullError

from otgm.api import Graphs, Images, PairBatch
from otgm.host import on_host, to_device
from otgm.ragged import Ragged


def triangulate(points: np.ndarray) -> np.ndarray:
    """(2, E) edges of the Delaunay triangulation of (n, 2) points, in both directions, without loops.

    Fewer than three points, or collinear ones, give the complete graph. A repeated point gets the
    neighbours of its twin. Points are sorted first, so that ties never depend on the order given.
    """
    as_complex = np.ascontiguousarray(points, np.float32).view(np.complex64).ravel()
    distinct, place = np.unique(as_complex, return_inverse=True)
    adjacent = _adjacency(distinct.tobytes())[place][:, place]
    np.fill_diagonal(adjacent, False)
    return np.stack(adjacent.nonzero())


@lru_cache(maxsize=4096)
def _adjacency(sorted_points: bytes) -> np.ndarray:
    points = np.frombuffer(sorted_points, np.float32).reshape(-1, 2)
    try:
        triangles = Delaunay(points).simplices
    except QhullError:
        return np.ones((len(points), len(points)), bool)
    adjacent = np.zeros((len(points), len(points)), bool)
    adjacent[triangles[:, :, None], triangles[:, None, :]] = True
    return adjacent


def _edges(points: Sequence[np.ndarray]) -> np.ndarray:
    """(2, E), numbered through all the graphs. Each is triangulated on its own."""
    starts = np.cumsum([0, *map(len, points[:-1])])
    return np.hstack([triangulate(graph) + start for graph, start in zip(points, starts, strict=True)])


def build_graphs(points: Sequence[np.ndarray], images: Images, device: torch.device | str = "cpu") -> Graphs:
    """A batch from each image's (n, 2) keypoints."""
    return Graphs(
        points=to_device(np.concatenate(points).astype(np.float32), device),
        sizes=to_device(np.array([len(graph) for graph in points]), device),
        edges=to_device(_edges(points), device),
        images=images,
    )


def move_points(graphs: Graphs, points: torch.Tensor) -> Graphs:
    """The same images with other (N, 2) points, triangulated anew. Gradients still reach `points`."""
    parts = np.split(on_host(points), on_host(graphs.sizes).cumsum()[:-1])
    return replace(graphs, points=points, edges=to_device(_edges(parts), points.device))


def both_sides(batch: PairBatch) -> Ragged:
    """The nodes of all 2B graphs, the sources first."""
    sizes = np.append(on_host(batch.source.sizes), on_host(batch.target.sizes))
    return Ragged(sizes, batch.source.sizes.device)

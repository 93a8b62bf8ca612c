"""Keypoints to graphs."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from scipy.spatial import Delaunay, QhullError

from otgm.api import Graphs, Images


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


def build_graphs(points: Sequence[np.ndarray], images: Images, device: torch.device | str = "cpu") -> Graphs:
    """A batch from each image's (n, 2) keypoints. Every graph is triangulated on its own."""
    sizes = [len(graph) for graph in points]
    starts = np.cumsum([0, *sizes[:-1]])
    edges = [triangulate(graph) + start for graph, start in zip(points, starts, strict=True)]
    return Graphs(
        points=torch.as_tensor(np.concatenate(points), dtype=torch.float32, device=device),
        sizes=torch.tensor(sizes, device=device),
        edges=torch.as_tensor(np.concatenate(edges, axis=1), device=device),
        images=images,
    )


def move_points(graphs: Graphs, points: torch.Tensor) -> Graphs:
    """The same images with other (N, 2) points, triangulated anew. Gradients still reach `points`."""
    parts = [part.numpy() for part in points.detach().cpu().split(graphs.sizes.tolist())]
    return Graphs(
        points, graphs.sizes, build_graphs(parts, graphs.images, points.device).edges, graphs.images
    )

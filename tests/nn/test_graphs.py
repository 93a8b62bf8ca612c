import numpy as np
import pytest
import torch
from scipy.spatial import Delaunay
from torch.nn import functional

from otgm.api import FeatureMaps
from otgm.nn.encoder import sample_maps
from otgm.nn.graphs import build_graphs, triangulate


def edge_set(points):
    return set(map(tuple, triangulate(np.array(points, float)).T.tolist()))


@pytest.mark.parametrize("seed", range(5))
def test_edges_are_scipys_delaunay_neighbours(seed):
    points = np.random.default_rng(seed).uniform(0, 256, (12, 2))
    starts, neighbours = Delaunay(points).vertex_neighbor_vertices
    assert edge_set(points) == {(i, j) for i in range(12) for j in neighbours[starts[i] : starts[i + 1]]}


@pytest.mark.parametrize(
    "points", [[[5, 5]], [[0, 0], [9, 9]], [[0, 0], [1, 1], [2, 2], [7, 7]], [[3, 3], [3, 3], [3, 3]]]
)
def test_too_few_or_collinear_points_give_the_complete_graph(points):
    assert edge_set(points) == {(i, j) for i in range(len(points)) for j in range(len(points)) if i != j}


def test_a_repeated_point_has_its_twins_neighbours():
    edges = edge_set([[0, 0], [100, 0], [0, 100], [90, 90], [200, 200], [0, 0]])
    assert {j for i, j in edges if i == 0} - {5} == {j for i, j in edges if i == 5} - {0} != set()


def test_points_in_column_order_as_pandas_gives_them():
    points = np.random.default_rng(0).uniform(0, 256, (6, 2))
    assert np.array_equal(triangulate(np.asfortranarray(points)), triangulate(points))


def test_a_grid_is_triangulated_the_same_in_any_order():
    grid = np.array([[x, y] for x in range(4) for y in range(4)]) * 10
    order = np.random.default_rng(0).permutation(16)
    assert {(order[i], order[j]) for i, j in edge_set(grid[order])} == edge_set(grid)


def test_padded_edge_lists_hold_each_graphs_own_edges():
    points = [np.random.default_rng(size).uniform(0, 256, (size, 2)) for size in (6, 1, 3)]
    graphs = build_graphs(points, torch.zeros(3))
    for own, edges, mask in zip(points, graphs.edge_lists, graphs.edge_mask, strict=True):
        assert set(map(tuple, edges[mask].tolist())) == edge_set(own)
        assert (edges[~mask] == -1).all()


def test_sampling_agrees_with_grid_sample_in_value_and_gradient():
    torch.manual_seed(0)
    levels = (torch.randn(3, 32, 32, 4), torch.randn(3, 16, 16, 5))
    points = (torch.rand(40, 2) * 300 - 22).requires_grad_()
    ours = sample_maps(
        FeatureMaps(levels, torch.zeros(3, 1), torch.tensor([0, 2])), points, torch.ones(40).long()
    )
    grid = (points / 128 - 1)[None, None]
    sampled = [
        functional.grid_sample(
            level[2:].permute(0, 3, 1, 2), grid, padding_mode="border", align_corners=False
        )
        for level in levels
    ]
    theirs = torch.cat(sampled, 1)[0, :, 0].T
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(result.square().sum(), points)[0] for result in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=0)

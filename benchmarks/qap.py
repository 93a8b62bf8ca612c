"""The quadratic assignment solver that BBGM trains with, against pygmtools' IPFP and its affinity matrix."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from benchmarks.harness import FEWEST_PROBLEMS, SIZES, Solver, compare_in_batches, not_run
from benchmarks.planted import delaunay_edges, noisy_copy, planted_matchings, recovered
from otgm.transport import cosine_cost, solve_qap

WIDTH, NODE_NOISE, EDGE_NOISE, POINT_NOISE = 16, 1.5, 1.0, 0.04


def planted(problems: int, nodes: int) -> tuple[list[Tensor], np.ndarray]:
    """The arguments of `solve_qap` and the true matchings. No cost is positive, as IPFP requires."""
    rng = np.random.default_rng(0)
    truth, points = planted_matchings(rng, problems, nodes), rng.random((problems, nodes, 2))
    source, target = (
        pad_sequence([torch.tensor(delaunay_edges(graph)) for graph in side], True, padding_value=-1)
        for side in (points, noisy_copy(rng, points, truth, POINT_NOISE))
    )
    features = rng.normal(size=(problems, nodes, WIDTH))
    x = torch.tensor(features).float()
    y, z = (torch.tensor(noisy_copy(rng, features, truth, s)).float() for s in (NODE_NOISE, EDGE_NOISE))

    def differences(values: Tensor, edges: Tensor) -> Tensor:
        ends = values[torch.arange(problems)[:, None, None], edges]
        return ends[:, :, 0] - ends[:, :, 1]

    edge_distances = cosine_cost(differences(x, source), differences(z, target))
    return [-(-cosine_cost(x, y)).exp(), -0.5 * (-2 * edge_distances).exp(), source, target], truth


def ipfp(node_costs: Tensor, edge_costs: Tensor, source: Tensor, target: Tensor, *, steps: int) -> np.ndarray:
    import pygmtools

    sizes = np.full(len(node_costs), node_costs.shape[1])
    counts = [(edges.numpy()[:, :, 0] >= 0).sum(1) for edges in (source, target)]
    # The public builder would compute the affinities from features; this is its second half.
    affinity = pygmtools.utils._aff_mat_from_node_edge_aff(
        -node_costs.numpy(),
        -edge_costs.numpy(),
        source.numpy(),
        target.numpy(),
        sizes,
        sizes,
        *counts,
        "numpy",
    )
    with np.errstate(invalid="ignore"):  # its step size is 0/0 at a fixed point
        return pygmtools.ipfp(affinity, sizes, sizes, max_iter=steps, backend="numpy").argmax(2)


def case(batch: int, nodes: int) -> dict:
    if find_spec("pygmtools") is None:
        return not_run("install pygmtools (the `bench` extra)")
    arguments, truth = planted(max(batch, FEWEST_PROBLEMS), nodes)
    batches = list(zip(*(argument.split(batch) for argument in arguments), strict=True))
    peer = Solver("pygmtools IPFP", ipfp, {"steps": (1, 2, 5)})
    return compare_in_batches(batches, Solver("ours", solve_qap), [peer], partial(recovered, truth))


def cases() -> dict[str, Callable[[], dict]]:
    return {f"qap-{batch}x{nodes}": partial(case, batch, nodes) for batch, nodes in SIZES}

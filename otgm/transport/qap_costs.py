"""One pair of a padded batch, checked and laid out for the compiled search of `solve_qap`.

Index n (or m) is a dummy node that stands for "unmatched". Indices are unsigned, which spares Numba
the test for negative ones.
"""

from typing import NamedTuple

import numpy as np

from otgm.transport.compilation import cached_njit

compiled = cached_njit(error_model="numpy", fastmath={"reassoc"})
Index = np.uint32

NO_FAULT, BAD_SOURCE_EDGE, BAD_TARGET_EDGE, BAD_NODE_COST, BAD_EDGE_COST = range(5)


class Graph(NamedTuple):
    """Arcs in both directions, sorted by tail: node i owns arcs starts[i] to starts[i+1]."""

    starts: np.ndarray
    tails: np.ndarray
    heads: np.ndarray
    arcs: np.ndarray  # (n+1,n+1): the arc between two nodes, or one past the last arc


class Costs(NamedTuple):
    nodes: np.ndarray  # (n+1,m+1), zero for the dummies
    arcs: np.ndarray  # arc against arc, both directions summed; zero for the missing arc
    source: Graph
    target: Graph


@compiled
def indices(size: int, value: int) -> np.ndarray:
    return np.full(size, value, Index)


@compiled
def _graph(edges: np.ndarray, mask: np.ndarray) -> tuple[Graph, np.ndarray, np.ndarray, bool]:
    """The graph of real nodes, their places, each real edge's (place, tail, head), and if all is well."""
    nodes, position, n = indices(len(mask), 0), indices(len(mask), 0), 0
    for place in range(len(mask)):
        nodes[n], position[place] = place, n
        n += mask[place]
    arcs = indices((n + 1) ** 2, 0).reshape(n + 1, n + 1)
    real, count, valid = indices(3 * len(edges), 0).reshape(len(edges), 3), 0, True
    for e in range(len(edges)):
        tail, head = edges[e, 0], edges[e, 1]
        if min(tail, head) >= 0 and max(tail, head) < len(mask) and mask[tail] and mask[head]:
            i, j = position[tail], position[head]
            real[count, 0], real[count, 1], real[count, 2] = e, i, j
            arcs[i, j] = arcs[j, i] = i != j
            count += 1
        elif tail != -1 or head != -1:
            valid = False
    starts, heads, arc, missing = indices(n + 2, 0), indices(2 * count + 1, 0), 0, arcs.sum()
    tails = indices(len(heads), 0)
    for i in range(n + 1):
        for j in range(n + 1):
            linked = arcs[i, j]
            arcs[i, j], tails[arc], heads[arc] = arc if linked else missing, i, j
            arc += linked
        starts[i + 1] = arc
    return Graph(starts, tails, heads, arcs), nodes[:n], real[:count], valid


@compiled
def _add_edge_costs(costs: Costs, given: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> float:
    """Sum the given costs into `costs`. Returns their total, which shows a NaN or a −∞ among them."""
    nodes, arcs, source_arcs, target_arcs = costs.nodes, costs.arcs, costs.source.arcs, costs.target.arcs
    forward, backward, total = indices(len(targets), 0), indices(len(targets), 0), 0.0
    for f in range(len(targets)):
        forward[f], backward[f] = (
            target_arcs[targets[f, 1], targets[f, 2]],
            target_arcs[targets[f, 2], targets[f, 1]],
        )
    for e in range(len(sources)):
        place, i, j = sources[e, 0], sources[e, 1], sources[e, 2]
        arc, reverse = source_arcs[i, j], source_arcs[j, i]
        for f in range(len(targets)):
            cost = given[place, targets[f, 0]]
            total += cost
            if i != j:
                arcs[arc, forward[f]] += cost
                arcs[reverse, backward[f]] += cost
            elif targets[f, 1] == targets[f, 2]:  # a loop can meet only a loop, which makes it a node cost
                nodes[i, targets[f, 1]] += cost
        arcs[arc, -1] = arcs[reverse, -1] = 0.0
    return total


@compiled
def _tame(nodes: np.ndarray, arcs: np.ndarray) -> None:
    """Rescale and cap flat costs that the tolerance or the running sums would not survive."""
    gain = loss = 0.0
    for costs in (nodes, arcs):
        for k in range(len(costs)):
            gain += -costs[k] if costs[k] < 0 else 0.0
            loss += costs[k] if costs[k] > 0 else 0.0
    if gain == 0 and loss == np.inf:
        gain = 1.0
    if gain > 0 and not (1e-2 < gain < 1e6 and loss < 1e6 * gain):
        for costs in (nodes, arcs):
            for k in range(len(costs)):
                costs[k] = 100 * min(costs[k] / gain, 2.0)  # a cost above all gains together is never paid


@compiled
def pair_costs(
    node_costs: np.ndarray,
    edge_costs: np.ndarray,
    source_edges: np.ndarray,
    target_edges: np.ndarray,
    row_mask: np.ndarray,
    column_mask: np.ndarray,
) -> tuple[Costs, np.ndarray, np.ndarray, int]:
    """The costs of the real nodes, those nodes' rows and columns in the batch, and the first fault."""
    source, rows, sources, valid_source = _graph(source_edges, row_mask)
    target, columns, targets, valid_target = _graph(target_edges, column_mask)
    n, m = len(rows), len(columns)
    nodes, arcs = np.zeros((n + 1, m + 1)), np.zeros((source.starts[n] + 1, target.starts[m] + 1))
    costs = Costs(nodes, arcs, source, target)
    if not (valid_source and valid_target):
        return costs, rows, columns, BAD_TARGET_EDGE if valid_source else BAD_SOURCE_EDGE
    for i in range(n):
        for k in range(m):
            nodes[i, k] = node_costs[rows[i], columns[k]]
            if not nodes[i, k] > -np.inf:
                return costs, rows, columns, BAD_NODE_COST
    if not _add_edge_costs(costs, edge_costs, sources, targets) > -np.inf:
        return costs, rows, columns, BAD_EDGE_COST
    _tame(nodes.reshape(nodes.size), arcs.reshape(arcs.size))
    return costs, rows, columns, NO_FAULT

"""The compiled search behind `solve_qap`: projected fixed points from several starts, then tabu search.

Everything works on the *field* of a matching: field[i,k] is what the match i→k costs beside the
others. Making or undoing a match changes it only where both nodes have neighbours, so no step
touches the (nm)² affinity matrix. Index n (or m) is a dummy node that stands for "unmatched".
Numba's cache does not notice edits to a callee in another file, so the kernels stay together.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

compiled = njit(cache=True, error_model="numpy")

FIXED_POINT_STEPS = 8
TABU_STEPS_PER_NODE = 4
TOLERANCE = 1e-9


class Graph(NamedTuple):
    """Arcs in both directions, sorted by tail: node i owns arcs starts[i] to starts[i+1]."""

    starts: np.ndarray
    heads: np.ndarray
    arcs: np.ndarray  # (n+1,n+1): the arc between two nodes, or one past the last arc


class Costs(NamedTuple):
    nodes: np.ndarray  # (n+1,m+1), zero for the dummies
    arcs: np.ndarray  # arc against arc, both directions summed; zero for the missing arc
    source: Graph
    target: Graph


@compiled
def _graph(edges: np.ndarray, nodes: np.ndarray, padded: int) -> tuple[Graph, np.ndarray]:
    """The graph on the real `nodes`, and each edge's arc, reverse arc and (for a loop) node."""
    n = len(nodes)
    position = np.full(padded + 1, n)  # padding, -1, lands on the dummy
    for i in range(n):
        position[nodes[i]] = i
    arcs = np.full((n + 1, n + 1), -1)
    for e in range(len(edges)):
        i, j = position[edges[e, 0]], position[edges[e, 1]]
        if i != j:
            arcs[i, j] = arcs[j, i] = 0
    starts, heads, count = np.full(n + 1, 0), np.full(2 * len(edges), 0), 0
    for i in range(n):
        for j in range(n):
            if arcs[i, j] == 0:
                arcs[i, j], heads[count] = count, j
                count += 1
        starts[i + 1] = count
    for i in range(n + 1):
        for j in range(n + 1):
            if arcs[i, j] < 0:
                arcs[i, j] = count
    roles = np.full((3, len(edges)), n)
    for e in range(len(edges)):
        i, j = position[edges[e, 0]], position[edges[e, 1]]
        roles[0, e], roles[1, e], roles[2, e] = arcs[i, j], arcs[j, i], i if i == j else n
    return Graph(starts, heads, arcs), roles


@compiled
def _rematch(costs: Costs, field: np.ndarray, matching: np.ndarray, i: int, new: int) -> float:
    """Give node i another target. Returns the change of the objective."""
    source, target, old = costs.source, costs.target, matching[i]
    for k, sign in ((old, -1.0), (new, 1.0)):
        if old != new and k < len(target.starts) - 1:
            for a in range(source.starts[i], source.starts[i + 1]):
                for b in range(target.starts[k], target.starts[k + 1]):
                    field[source.heads[a], target.heads[b]] += sign * costs.arcs[a, b]
    matching[i] = new
    return field[i, new] - field[i, old]


@compiled
def _assign(field: np.ndarray) -> np.ndarray:
    """The cheapest partial matching for linear costs, by shortest augmenting paths."""
    n, m = field.shape[0] - 1, field.shape[1] - 1
    matching, owner, came_from = np.full(n, m), np.full(m + 1, n), np.full(m + 1, n)
    price, distance, done = np.zeros(m + 1), np.zeros(m + 1), np.full(m + 1, 0)
    for start in range(n):
        for k in range(m + 1):
            distance[k], done[k] = np.inf, 0
        i, offset, nearest = start, 0.0, m
        while i < n:
            nearest = m  # the dummy target is never taken, so every path can end there
            for k in range(m, -1, -1):
                if not done[k]:
                    if offset + field[i, k] - price[k] < distance[k]:
                        distance[k], came_from[k] = offset + field[i, k] - price[k], i
                    if distance[k] < distance[nearest]:
                        nearest = k
            done[nearest], i = 1, owner[nearest]
            offset = distance[nearest] - field[i, nearest] + price[nearest]
        for k in range(m):
            if done[k]:
                price[k] += distance[k] - distance[nearest]
        while i != start:
            i = came_from[nearest]
            owner[nearest] = i if nearest < m else n
            matching[i], nearest = nearest, matching[i]
    return matching


@compiled
def _guess(costs: Costs, optimism: float) -> np.ndarray:
    """Linear costs in which each arc at i takes its best partner among the arcs at k."""
    source, target, guess = costs.source, costs.target, costs.nodes.copy()
    for i in range(len(source.starts) - 1):
        for a in range(source.starts[i], source.starts[i + 1]):
            for k in range(len(target.starts) - 1):
                best = 0.0
                for b in range(target.starts[k], target.starts[k + 1]):
                    best = min(best, costs.arcs[a, b])
                guess[i, k] += optimism * best
    return guess


@compiled
def _fixed_point(costs: Costs, guess: np.ndarray) -> np.ndarray:
    """Assign on the guess, then again and again on the field, while the objective falls."""
    n, m = guess.shape[0] - 1, guess.shape[1] - 1
    field, matching, best = costs.nodes.copy(), np.full(n, m), _assign(guess)
    proposal, value, lowest = best, 0.0, np.inf
    for _ in range(FIXED_POINT_STEPS):
        for i in range(n):
            value += _rematch(costs, field, matching, i, proposal[i])
        if value > lowest - TOLERANCE:
            break
        best, lowest, proposal = proposal, value, _assign(field)
    return best


@compiled
def _tabu_search(costs: Costs, start: np.ndarray) -> tuple[np.ndarray, float]:
    """Take the best move, even uphill, that does not restore a match undone lately (Taillard, 1991).

    A move gives node i the target k. If j held it, j either takes i's old target or stays unmatched.
    """
    n, m = len(start), costs.nodes.shape[1] - 1
    field, matching, value = costs.nodes.copy(), np.full(n, m), 0.0
    for i in range(n):
        value += _rematch(costs, field, matching, i, start[i])
    best, lowest = start, value
    barred_until, owner = np.full((n + 1, m + 1), 0), np.full(m + 1, n)
    pairs, source_arcs, target_arcs = costs.arcs, costs.source.arcs, costs.target.arcs
    for step in range(TABU_STEPS_PER_NODE * max(n, m)):
        owner[:] = n
        for i in range(n):
            owner[matching[i]] = i
        owner[m] = n
        change, move, record = np.inf, (n, m, m), lowest - value - TOLERANCE
        for i in range(n):
            old = matching[i]
            for k in range(m + 1):
                j = owner[k]
                arc, barred = source_arcs[i, j], barred_until[i, k] > step
                evict = field[i, k] - field[i, old] - field[j, k] + pairs[arc, target_arcs[old, k]]
                swap = evict + field[j, old] + pairs[arc, target_arcs[k, old]]
                if min(evict, swap) < change and k != old:
                    if evict < change and (evict < record or not barred):
                        change, move = evict, (i, k, m)
                    if swap < change and (swap < record or not (barred or barred_until[j, old] > step)):
                        change, move = swap, (i, k, old)
        if change == np.inf:
            continue
        i, k, replacement = move
        for node, new in ((owner[k], replacement), (i, k)):
            if node < n:
                barred_until[node, matching[node]] = step + 3 + n // 2 + step * 7 % (n + 1)
                value += _rematch(costs, field, matching, node, new)
        if value < lowest - TOLERANCE:
            best, lowest = matching.copy(), value
    return best, lowest


@compiled
def _search(costs: Costs) -> np.ndarray:
    best, lowest = np.full(len(costs.nodes) - 1, costs.nodes.shape[1] - 1), 0.0
    for optimism in (0.0, 0.5, 2.0):
        matching, value = _tabu_search(costs, _fixed_point(costs, _guess(costs, optimism)))
        if value < lowest - TOLERANCE:
            best, lowest = matching, value
    return best


@compiled
def search_batch(
    node_costs: np.ndarray,
    edge_costs: np.ndarray,
    source_edges: np.ndarray,
    target_edges: np.ndarray,
    row_masks: np.ndarray,
    column_masks: np.ndarray,
    matchings: np.ndarray,
) -> None:
    """Fill `matchings`, which comes as all -1. The costs of padded edges must be zero."""
    for pair in range(len(node_costs)):
        rows, columns = np.nonzero(row_masks[pair])[0], np.nonzero(column_masks[pair])[0]
        n, m = len(rows), len(columns)
        source, source_roles = _graph(source_edges[pair], rows, row_masks.shape[1])
        target, target_roles = _graph(target_edges[pair], columns, column_masks.shape[1])
        nodes, arcs = np.zeros((n + 1, m + 1)), np.zeros((source.starts[n] + 1, target.starts[m] + 1))
        for i in range(n):
            for k in range(m):
                nodes[i, k] = node_costs[pair, rows[i], columns[k]]
        for e in range(edge_costs.shape[1]):
            arc, reverse, loop = source_roles[0, e], source_roles[1, e], source_roles[2, e]
            if loop < n:  # a loop can meet only a loop, which makes it a node cost
                for f in range(edge_costs.shape[2]):
                    nodes[loop, target_roles[2, f]] += edge_costs[pair, e, f]
                nodes[loop, m] = 0.0
            elif arc != reverse:
                for f in range(edge_costs.shape[2]):
                    arcs[arc, target_roles[0, f]] += edge_costs[pair, e, f]
                    arcs[reverse, target_roles[1, f]] += edge_costs[pair, e, f]
                arcs[arc, -1] = arcs[reverse, -1] = 0.0
        matching = _search(Costs(nodes, arcs, source, target))
        for i in range(n):
            if matching[i] < m:
                matchings[pair, rows[i]] = columns[matching[i]]

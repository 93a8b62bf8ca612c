"""The compiled search behind `solve_qap`: projected fixed points from several starts, then tabu search.

Everything works on the *field* of a matching: field[i,k] is what the match i→k costs beside the
others. Making or undoing a match changes it only where both nodes have neighbours, so no step
touches the (nm)² affinity matrix. Index n (or m) is a dummy node that stands for "unmatched".

Indices are unsigned, which spares Numba the test for negative ones. Its cache does not notice
edits to a callee in another file, so the kernels stay together.
"""

from typing import NamedTuple

import numpy as np

from otgm.store.compilation import cached_njit

compiled = cached_njit(error_model="numpy", fastmath={"reassoc"})
Index = np.uint32

EDGE_WEIGHTS = (0.5, 4.0)  # of the edges' best case, in the starts after the first
FIXED_POINT_STEPS = 8
PATIENCE_PER_NODE = 20
GOLDEN_RATIO = 1.6180339887  # its multiples vary the tabu tenure without a period
TOLERANCE = 1e-9
SOLVED, BAD_SOURCE_EDGE, BAD_TARGET_EDGE, BAD_NODE_COST, BAD_EDGE_COST = range(5)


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
def _indices(size: int, value: int) -> np.ndarray:
    return np.full(size, value, Index)


@compiled
def _graph(edges: np.ndarray, mask: np.ndarray) -> tuple[Graph, np.ndarray, np.ndarray, bool]:
    """The graph of real nodes, their places, each real edge's (place, tail, head), and if all is well."""
    nodes, position, n = _indices(len(mask), 0), _indices(len(mask), 0), 0
    for place in range(len(mask)):
        nodes[n], position[place] = place, n
        n += mask[place]
    arcs = _indices((n + 1) ** 2, 0).reshape(n + 1, n + 1)
    real, count, valid = _indices(3 * len(edges), 0).reshape(len(edges), 3), 0, True
    for e in range(len(edges)):
        tail, head = edges[e, 0], edges[e, 1]
        if min(tail, head) >= 0 and max(tail, head) < len(mask) and mask[tail] and mask[head]:
            i, j = position[tail], position[head]
            real[count, 0], real[count, 1], real[count, 2] = e, i, j
            arcs[i, j] = arcs[j, i] = i != j
            count += 1
        elif tail != -1 or head != -1:
            valid = False
    starts, heads, arc, missing = _indices(n + 2, 0), _indices(2 * count + 1, 0), 0, arcs.sum()
    for i in range(n + 1):
        for j in range(n + 1):
            linked = arcs[i, j]
            arcs[i, j], heads[arc] = arc if linked else missing, j
            arc += linked
        starts[i + 1] = arc
    return Graph(starts, heads, arcs), nodes[:n], real[:count], valid


@compiled
def _add_edge_costs(costs: Costs, given: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> float:
    """Sum the given costs into `costs`. Returns their total, which shows whether all are finite."""
    nodes, arcs, source_arcs, target_arcs = costs.nodes, costs.arcs, costs.source.arcs, costs.target.arcs
    forward, backward, total = _indices(len(targets), 0), _indices(len(targets), 0), 0.0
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
    if gain > 0 and not (1e-2 < gain < 1e6 and loss < 1e6 * gain):
        for costs in (nodes, arcs):
            for k in range(len(costs)):
                costs[k] = 100 * min(costs[k] / gain, 2.0)  # a cost above all gains together is never paid


@compiled
def _move(costs: Costs, field: np.ndarray, matching: np.ndarray, wanted: np.ndarray) -> float:
    """Turn `matching` into `wanted`, and keep its field up to date. Returns the objective."""
    nodes, arcs, source, target = costs
    objective = 0.0
    for i in range(len(matching)):
        if matching[i] != wanted[i]:
            for k, sign in ((matching[i], -1.0), (wanted[i], 1.0)):
                for a in range(source.starts[i], source.starts[i + 1]):
                    for b in range(target.starts[k], target.starts[k + 1]):
                        field[source.heads[a], target.heads[b]] += sign * arcs[a, b]
            matching[i] = wanted[i]
    for i in range(len(matching)):
        objective += field[i, matching[i]] + nodes[i, matching[i]]
    return objective / 2


@compiled
def _assign(field: np.ndarray) -> np.ndarray:
    """The cheapest partial matching for linear costs, by shortest augmenting paths."""
    n, m = field.shape[0] - 1, field.shape[1] - 1
    matching, owner, came_from = _indices(n, m), _indices(m + 1, n), _indices(m + 1, n)
    price, distance, done = np.zeros(m + 1), np.zeros(m + 1), _indices(m + 1, 0)
    for start in range(n):
        for k in range(m + 1):
            distance[k], done[k] = np.inf, 0
        i, offset, nearest, least = Index(start), 0.0, Index(m), np.inf
        while i < n:  # the dummy target is never taken, so every path can end there
            least = np.inf
            for k in range(m + 1):
                if not done[k]:
                    if offset + field[i, k] - price[k] < distance[k]:
                        distance[k], came_from[k] = offset + field[i, k] - price[k], i
                    if distance[k] <= least:
                        nearest, least = Index(k), distance[k]
            done[nearest], i = 1, owner[nearest]
            offset = least - field[i, nearest] + price[nearest]
        for k in range(m):
            price[k] += distance[k] - least if done[k] else 0.0
        while i != start:
            i = came_from[nearest]
            owner[nearest] = i if nearest < m else n
            matching[i], nearest = nearest, matching[i]
    return matching


@compiled
def _best_case(costs: Costs) -> np.ndarray:
    """The edges' share of the field if, for i→k, every arc at k met its best partner at i."""
    nodes, arcs, source, target = costs
    share, best = np.zeros(nodes.shape), np.zeros(arcs.shape[1])
    for i in range(len(nodes) - 1):
        best[:] = 0.0
        for a in range(source.starts[i], source.starts[i + 1]):
            for b in range(len(best)):
                best[b] = arcs[a, b] if arcs[a, b] < best[b] else best[b]
        for k in range(nodes.shape[1] - 1):
            for b in range(target.starts[k], target.starts[k + 1]):
                share[i, k] += best[b]
    return share


@compiled
def _fixed_point(costs: Costs, field: np.ndarray, matching: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Assign again and again on the last matching's field, while the objective falls."""
    best, proposal, lowest = start, start, np.inf
    for _ in range(FIXED_POINT_STEPS):
        objective = _move(costs, field, matching, proposal)
        if objective > lowest - TOLERANCE:
            break
        best, lowest, proposal = proposal, objective, _assign(field)
    return best


@compiled
def _tabu_search(
    costs: Costs, field: np.ndarray, matching: np.ndarray, best: np.ndarray, patience: int
) -> float:
    """Improve `best` in place, until `patience` moves in a row have not. Returns its objective.

    Takes the best move, even uphill, that does not restore a match undone lately (Taillard, 1991).
    A move gives node i the target k. If j held it, j either takes i's old target or stays unmatched.
    """
    n, m = len(best), field.shape[1] - 1
    pairs, source_arcs, target_arcs = costs.arcs, costs.source.arcs, costs.target.arcs
    barred_until, owner, wanted = np.zeros(field.shape), _indices(m + 1, n), best.copy()
    objective = lowest = _move(costs, field, matching, best)
    step = last_gain = 0
    while step - last_gain < patience:
        step += 1
        owner[:] = n
        for i in range(n):
            owner[matching[i]] = i
        owner[m] = n
        change, move, record = np.inf, (n, m, m), lowest - objective - TOLERANCE
        for i in range(n):
            old = matching[i]
            for k in range(m + 1):
                j = owner[k]
                evict = (
                    field[i, k] - field[i, old] - field[j, k] + pairs[source_arcs[i, j], target_arcs[old, k]]
                )
                swap = evict + field[j, old] + pairs[source_arcs[i, j], target_arcs[k, old]]
                if min(evict, swap) < change and k != old:
                    barred = barred_until[i, k] > step
                    if evict < change and (evict < record or not barred):
                        change, move = evict, (i, k, m)
                    if swap < change and (swap < record or not (barred or barred_until[j, old] > step)):
                        change, move = swap, (i, k, np.int64(old))
        for node, new in ((np.int64(owner[move[1]]), move[2]), (move[0], move[1])):
            if node < n:
                barred_until[node, matching[node]] = step + 3 + 2 * n * (step * GOLDEN_RATIO % 1)
                wanted[node] = new
        objective = _move(costs, field, matching, wanted)
        if objective < lowest - TOLERANCE * (1 + abs(lowest)):
            lowest, last_gain = objective, step
            for i in range(n):
                best[i] = matching[i]
    return lowest


@compiled
def _is_new(matching: np.ndarray, known: list[np.ndarray]) -> bool:
    for other in known:
        differences = 0
        for i in range(len(matching)):
            differences += matching[i] != other[i]
        if not differences:
            return False
    return True


@compiled
def _is_evident(matching: np.ndarray, edge_share: np.ndarray) -> bool:
    """Whether all nodes are matched, and over a third to the target that their edges alone would choose."""
    m, favourites = edge_share.shape[1] - 1, 0
    for i in range(len(matching)):
        if matching[i] == m:
            return False
        rivals = 0
        for k in range(m):
            rivals += edge_share[i, k] <= edge_share[i, matching[i]]
        favourites += rivals == 1
    return 3 * favourites > len(matching)


@compiled
def _search(costs: Costs) -> np.ndarray:
    """Skips the long search if all starts end at one evident matching that a short one cannot improve."""
    n, m = costs.nodes.shape[0] - 1, costs.nodes.shape[1] - 1
    field, matching, edge_share = costs.nodes.copy(), _indices(n, m), _best_case(costs)
    starts = [_fixed_point(costs, field, matching, _assign(costs.nodes))]
    for weight in EDGE_WEIGHTS:
        start = _assign(costs.nodes + weight * edge_share)
        if _is_new(start, starts):
            start = _fixed_point(costs, field, matching, start)
        if _is_new(start, starts):
            starts.append(start)
    best = starts[0].copy()
    lowest = _tabu_search(costs, field, matching, best, max(n, m))
    if len(starts) > 1 or _is_new(best, starts) or not _is_evident(best, edge_share):
        for start in starts:
            objective = _tabu_search(
                costs, field, matching, start, PATIENCE_PER_NODE * max(n, m) // len(starts)
            )
            if objective < lowest - TOLERANCE:
                best, lowest = start, objective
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
) -> tuple[int, int]:
    """Fill `matchings`, which comes as all -1. Returns the first faulty pair and its fault, or SOLVED."""
    for pair in range(len(node_costs)):
        source, rows, sources, valid_source = _graph(source_edges[pair], row_masks[pair])
        target, columns, targets, valid_target = _graph(target_edges[pair], column_masks[pair])
        if not (valid_source and valid_target):
            return pair, BAD_TARGET_EDGE if valid_source else BAD_SOURCE_EDGE
        n, m = len(rows), len(columns)
        nodes, arcs = np.zeros((n + 1, m + 1)), np.zeros((source.starts[n] + 1, target.starts[m] + 1))
        for i in range(n):
            for k in range(m):
                nodes[i, k] = node_costs[pair, rows[i], columns[k]]
                if not np.isfinite(nodes[i, k]):
                    return pair, BAD_NODE_COST
        costs = Costs(nodes, arcs, source, target)
        if not np.isfinite(_add_edge_costs(costs, edge_costs[pair], sources, targets)):
            return pair, BAD_EDGE_COST
        _tame(nodes.reshape(nodes.size), arcs.reshape(arcs.size))
        for i, k in enumerate(_search(costs)):
            if k < m:
                matchings[pair, rows[i]] = columns[k]
    return 0, SOLVED

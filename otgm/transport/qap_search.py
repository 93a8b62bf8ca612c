"""The compiled search behind `solve_qap`: projected fixed points from several starts, then tabu search.

Everything works on the *field* of a matching: field[i,k] is what the match i→k costs beside the
others. Making or undoing a match changes it only where both nodes have neighbours, so no step
touches the (nm)² affinity matrix. Index n (or m) stands for "unmatched".
"""

import numpy as np

from otgm.transport.qap_costs import NO_FAULT, Costs, Index, compiled, indices, pair_costs
from otgm.transport.qap_graduated import graduated_field

EDGE_WEIGHTS = (0.5, 4.0)  # of the edges' best case, in the starts after the first
FIXED_POINT_STEPS = 8
GOLDEN_RATIO = 1.6180339887  # its multiples vary the tabu tenure without a period
TOLERANCE = 1e-9
LARGE = 64  # nodes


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
    matching, owner, came_from = indices(n, m), indices(m + 1, n), indices(m + 1, n)
    price, distance, done = np.zeros(m + 1), np.zeros(m + 1), np.zeros(m + 1)  # done is 0 or infinity
    for start in range(n):
        for k in range(m + 1):
            distance[k], done[k] = np.inf, 0
        i, offset, nearest, least = Index(start), 0.0, Index(m), np.inf
        while i < n:  # the dummy target is never taken, so every path can end there
            least = np.inf
            for k in range(m + 1):  # without branches, which the processor could not foresee
                through, known, last = offset + field[i, k] - price[k] + done[k], distance[k], came_from[k]
                shorter = through < known
                known = through if shorter else known
                distance[k], came_from[k] = known, i if shorter else last
                known += done[k]
                nearest = Index(k) if known <= least else nearest
                least = known if known < least else least
            done[nearest], i = np.inf, owner[nearest]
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
    barred_until, owner, wanted = np.zeros(field.shape), indices(m + 1, n), best.copy()
    # What a node's match costs, what two nodes' matches cost together, and the same if they swapped.
    paid, joint, crossed, known = np.zeros(n), np.zeros((n, n)), np.zeros((n, n)), indices(n, m + 1)
    objective = lowest = _move(costs, field, matching, best)
    step = last_gain = 0
    while step - last_gain < patience:
        step += 1
        owner[:] = n
        for i in range(n):
            old = matching[i]
            owner[old], paid[i] = i, field[i, old]
            if known[i] != old:
                known[i] = old
                for j in range(n):
                    arc, k = source_arcs[i, j], matching[j]
                    joint[i, j] = joint[j, i] = pairs[arc, target_arcs[old, k]] if k != old else np.inf
                    crossed[i, j] = crossed[j, i] = pairs[arc, target_arcs[k, old]]
        owner[m] = n
        change, move, record = np.inf, (Index(n), Index(m), Index(m)), lowest - objective - TOLERANCE
        for k in range(m + 1):
            if owner[k] == n:
                for i in range(n):
                    alone = field[i, k] - paid[i]
                    if alone < change and k != matching[i] and (alone < record or barred_until[i, k] <= step):
                        change, move = alone, (Index(i), Index(k), Index(m))
        for i in range(n):
            old = matching[i]
            for j in range(i):
                k, freed = matching[j], joint[i, j] - paid[i] - paid[j]
                takes, gives = freed + field[i, k], freed + field[j, old]
                swap = takes + field[j, old] + crossed[i, j]
                if min(takes, gives, swap) < change:
                    may_take, may_give = barred_until[i, k] <= step, barred_until[j, old] <= step
                    if takes < change and (takes < record or may_take):
                        change, move = takes, (Index(i), k, Index(m))
                    if gives < change and (gives < record or may_give):
                        change, move = gives, (Index(j), old, Index(m))
                    if swap < change and k < m and (swap < record or (may_take and may_give)):
                        change, move = swap, (Index(i), k, old)
        turn = step * GOLDEN_RATIO
        for node, new in ((owner[move[1]], move[2]), (move[0], move[1])):
            if node < n:
                barred_until[node, matching[node]] = step + 3 + 2 * n * (turn - int(turn))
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
def _search(costs: Costs, patience: int) -> np.ndarray:
    """Skips the long search if all starts end at one evident matching that a short one cannot improve."""
    n, m = costs.nodes.shape[0] - 1, costs.nodes.shape[1] - 1
    field, matching, edge_share = costs.nodes.copy(), indices(n, m), _best_case(costs)
    starts = [_fixed_point(costs, field, matching, _assign(costs.nodes))]
    for weight in EDGE_WEIGHTS:
        start = _assign(costs.nodes + weight * edge_share)
        if _is_new(start, starts):
            start = _fixed_point(costs, field, matching, start)
        if _is_new(start, starts):
            starts.append(start)
    best = starts[0].copy()
    lowest = _tabu_search(costs, field, matching, best, min(patience, 1) * max(n, m))
    if len(starts) > 1 or _is_new(best, starts) or not _is_evident(best, edge_share):
        for start in starts:
            objective = _tabu_search(costs, field, matching, start, patience * max(n, m) // len(starts))
            if objective < lowest - TOLERANCE:
                best, lowest = start, objective
    return best


@compiled
def _search_large(costs: Costs, patience: int) -> np.ndarray:
    """A move costs n², so here the better start does the work, and the patience falls with n³."""
    n, m = costs.nodes.shape[0] - 1, costs.nodes.shape[1] - 1
    field, matching = costs.nodes.copy(), indices(n, m)
    best = _fixed_point(costs, field, matching, _assign(graduated_field(costs)))
    other = _fixed_point(costs, field, matching, _assign(costs.nodes))
    if _move(costs, field, matching, other) < _move(costs, field, matching, best):
        best = other
    _tabu_search(costs, field, matching, best, int(patience * LARGE**3 / max(n, m) ** 2))
    return best


@compiled
def _search_small_pairs(
    node_costs: np.ndarray,
    edge_costs: np.ndarray,
    source_edges: np.ndarray,
    target_edges: np.ndarray,
    row_masks: np.ndarray,
    column_masks: np.ndarray,
    pairs: np.ndarray,
    patience: int,
    matchings: np.ndarray,
) -> tuple[int, int]:
    for pair in pairs:
        costs, rows, columns, fault = pair_costs(
            node_costs[pair],
            edge_costs[pair],
            source_edges[pair],
            target_edges[pair],
            row_masks[pair],
            column_masks[pair],
        )
        if fault != NO_FAULT:
            return pair, fault
        for i, k in enumerate(_search(costs, patience)):
            if k < len(columns):
                matchings[pair, rows[i]] = columns[k]
    return 0, NO_FAULT


def search_batch(batch: tuple[np.ndarray, ...], patience: int, matchings: np.ndarray) -> tuple[int, int]:
    """Fill `matchings`, which comes as all -1. Returns a faulty pair and its fault, or NO_FAULT.

    `batch` holds the arguments of `pair_costs` for every pair. Large pairs are taken outside compiled code,
    so that their search is compiled only where there is one.
    """
    large = np.minimum(batch[4].sum(1), batch[5].sum(1)) > LARGE
    for pair in np.flatnonzero(large):
        costs, rows, columns, fault = pair_costs(*(part[pair] for part in batch))
        if fault != NO_FAULT:
            return int(pair), fault
        matchings[pair, rows] = np.append(columns, -1)[_search_large(costs, patience)]
    return _search_small_pairs(*batch, np.flatnonzero(~large), patience, matchings)

"""The quadratic assignment objective of one problem, and its optimum by enumeration."""

from functools import cache

import numpy as np


@cache
def partial_matchings(n, m):
    """Every way to give n nodes distinct targets among m, or -1."""
    found = np.zeros((1, 0), np.int64)
    for _ in range(n):
        free = [found if target < 0 else found[(found != target).all(1)] for target in range(-1, m)]
        found = np.concatenate([np.c_[rows, np.full(len(rows), k - 1)] for k, rows in enumerate(free)])
    return found


def qap_objective(node_costs, edge_costs, source_edges, target_edges, matching):
    """<C,X> + <Q,Z> for a matching (n,), or for many (..., n). Edges padded with -1 are ignored."""
    node_costs, matching = np.asarray(node_costs, float), np.asarray(matching)
    source_edges, target_edges = np.asarray(source_edges), np.asarray(target_edges)
    n, m = node_costs.shape
    # Index -1, unmatched, lands on an extra row or column of zeros.
    total = np.pad(node_costs, ((0, 0), (0, 1)))[np.arange(n), matching].sum(-1)
    if edge_costs is None:
        return total
    real = target_edges[:, 0] >= 0
    for (i, j), costs in zip(source_edges, np.asarray(edge_costs, float), strict=True):
        if i >= 0:
            table = np.zeros((m + 1, m + 1))
            np.add.at(table, tuple(target_edges[real].T), costs[real])
            total = total + table[matching[..., i], matching[..., j]]
    return total


def brute_force_qap(node_costs, edge_costs, source_edges, target_edges):
    """The optimal objective. Seven nodes a side make 130,922 matchings."""
    matchings = partial_matchings(*np.shape(node_costs))
    return float(qap_objective(node_costs, edge_costs, source_edges, target_edges, matchings).min())

"""Choosing one peak for each keypoint, so that together they lie as the references' keypoints do."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from otgm.gwdr.srgw import solve_srgw
from otgm.placement.probe import Peaks
from otgm.placement.views import as_pairs

HEAT_WEIGHT = 4.0  # the cost of a peak without heat, against one of the image's usual heat
PRIOR_SPREAD, PRIOR_COUNT = 0.2, 0.2  # before any reference, an edge varies by this share of its length
LEAST_SPREAD = 0.7  # cells; no peak is more exact
TAILS = 1.5  # the lower, the more cheaply an edge may be far off
LOOSE = 0.1  # a keypoint whose edges' precisions sum to this heeds them by half
CROWDING = 2.0  # the cost of two keypoints on one spot, if they usually lie apart
APART = 3.0  # cells
STARTS = 12
FORBIDDEN = 1e4


class Choice(NamedTuple):
    places: np.ndarray  # (keypoints,), in cells
    heat: np.ndarray
    share: np.ndarray
    lead: np.ndarray  # by how much the cost would rise if the keypoint alone took its next best peak
    strain: np.ndarray  # the cost of its edges
    known: np.ndarray  # whether any reference has the keypoint


def _measures(edges: np.ndarray, turning: bool) -> np.ndarray:
    """What is compared of an edge: its length alone if the object may be turned, or else its x and y."""
    return np.abs(edges)[..., None] if turning else as_pairs(edges)


@dataclass(frozen=True)
class Structure:
    """Semi-relaxed fused Gromov-Wasserstein from the K keypoints to the K·m peaks:

        min  Σ M_ka T_ka + ½ Σ L_kl(e_ab) T_ka T_lb    over T ≥ 0 (K, K·m) with T1 = 1.

    M is a peak's lack of heat, and e_ab the edge between two peaks. L_kl is a heavy-tailed loss for the
    difference from the references' edge (k, l), weighted by how little that edge varies. No peak has to be
    taken, which is the relaxation.
    """

    mean: np.ndarray  # (keypoints, keypoints, measures)
    variance: np.ndarray
    weight: np.ndarray
    known: np.ndarray  # (keypoints,)
    turning: bool

    @classmethod
    def fit(cls, points: np.ndarray, turning: bool) -> Self:
        """`points` is (references, keypoints), in cells."""
        edges = _measures(points[:, None] - points[:, :, None], turning)
        count = np.isfinite(edges).all(-1, keepdims=True).sum(0)
        mean = np.nansum(edges, 0) / count.clip(1)
        prior = PRIOR_COUNT * PRIOR_SPREAD**2 * (mean**2).sum(-1, keepdims=True)
        squares = np.nansum((edges - mean) ** 2, 0)
        variance = (squares + prior) / ((count - 1).clip(0) + PRIOR_COUNT) + LEAST_SPREAD**2
        weight = (count / (count + 2)) ** 2 / variance  # few references make an edge look steady by chance
        weight[np.diag_indices(len(weight))] = 0
        weight /= weight.sum(1, keepdims=True) + LOOSE
        return cls(mean, variance, (weight + weight.swapaxes(0, 1)) / 2, np.isfinite(points).any(0), turning)

    def edge_costs(self, places: np.ndarray) -> np.ndarray:
        """L for every two peaks, (K·m, K·m)."""
        edges = places[None, None] - places[:, :, None, None]
        mean, variance, weight = (each[:, None, :, None] for each in (self.mean, self.variance, self.weight))
        misfit = (_measures(edges, self.turning) - mean) ** 2 / variance
        costs = (weight * TAILS * np.log1p(misfit / (2 * TAILS))).sum(-1)
        apart = (np.linalg.norm(mean, axis=-1) + np.sqrt(variance.sum(-1)) > APART) & (weight[..., 0] > 0)
        costs += CROWDING * apart * np.exp(-(np.abs(edges) ** 2) / 2)
        return np.asarray(costs.reshape(places.size, places.size))

    def choose(self, peaks: Peaks, by_transport: bool = True) -> Choice:
        """Without transport, each keypoint takes its highest peak."""
        count, each = peaks.places.shape
        rows = np.arange(count)
        node_costs = -HEAT_WEIGHT * peaks.heat / max(peaks.heat[:, 0].mean(), 0.05)
        edge_costs = self.edge_costs(peaks.places)
        chosen = cheapest_peaks(node_costs, edge_costs) if by_transport else np.zeros(count, int)
        strains = edge_costs[rows * each + chosen].sum(0).reshape(count, each)
        costs = node_costs + strains
        own = costs[rows, chosen].copy()
        costs[rows, chosen] = np.inf
        taken = rows, chosen
        return Choice(
            peaks.places[taken],
            peaks.heat[taken],
            peaks.share[taken],
            costs.min(1) - own,
            strains[taken],
            self.known,
        )


def cheapest_peaks(node_costs: np.ndarray, edge_costs: np.ndarray) -> np.ndarray:
    """The peak (K,) of each keypoint, by the best of several descents from draws among the likely peaks.

    A peak belongs to one keypoint, so a pair of peaks meets only one edge (k, l). The target graph can then
    hold the root of its loss, against a source graph of zeros, and the square loss gives L.
    """
    count, each = node_costs.shape
    rows, own = np.arange(count), np.kron(np.eye(count), np.ones(each)) > 0
    feature_cost = np.full(own.shape, FORBIDDEN)
    feature_cost[own] = (node_costs - node_costs.min(1, keepdims=True)).ravel()
    target, random = np.sqrt(edge_costs / 2), np.random.default_rng(0)
    best, least = np.zeros(count, int), np.inf
    noise = np.linspace(0, 1.5, STARTS)[:, None, None] * random.gumbel(size=(STARTS, count, each))
    for drawn in np.unique((node_costs - noise).argmin(2), axis=0):
        start = np.zeros(own.shape)
        start[rows, rows * each + drawn] = 1
        plan = solve_srgw(
            np.zeros((count, count)), target, start, feature_cost=feature_cost, max_iter=30
        ).plan
        columns = plan.argmax(1)
        cost = feature_cost[rows, columns].sum() + edge_costs[np.ix_(columns, columns)].sum() / 2
        if cost < least:
            best, least = columns % each, cost
    return best

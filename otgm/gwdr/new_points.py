"""Shares of new points in the clusters of a finished fit, which stays as it is."""

from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

from otgm.gwdr.losses import Loss
from otgm.gwdr.projection import Projection

VOTERS = 5


class NeighbourVote:
    """The nearest fitted rows vote with weights 1 / distance², so a fitted row keeps its own label."""

    def __init__(self, projection: Projection, table: Any, labels: np.ndarray, clusters: int) -> None:
        self.projection, self.labels, self.clusters = projection, labels, clusters
        # Not `projection.points`, which a randomised PCA gives only nearly as it gives later rows.
        self.search = NearestNeighbors(n_neighbors=min(VOTERS, len(labels))).fit(projection(table))

    def __call__(self, table: Any) -> np.ndarray:
        distances, voters = self.search.kneighbors(self.projection(table))
        weights = (
            np.divide(distances[:, :1], distances, out=np.ones_like(distances), where=distances > 0) ** 2
        )
        shares = np.zeros((len(voters), self.clusters))
        np.add.at(shares, (np.arange(len(voters))[:, None], self.labels[voters]), weights)
        return shares / shares.sum(axis=1, keepdims=True)


class CheapestCluster:
    """With affinities c to the fitted points, join the used cluster k of least Σ L(c_j, B_kl) T_jl."""

    def __init__(self, plan: np.ndarray, target: np.ndarray, loss: Loss) -> None:
        self.pull, self.push = plan @ loss.g(target), loss.f2(target) @ plan.sum(axis=0)
        self.push[~np.isin(np.arange(len(target)), plan.argmax(axis=1))] = np.inf

    def __call__(self, affinities: Any) -> np.ndarray:
        cheapest = (self.push - affinities @ self.pull).argmin(axis=1)
        return (cheapest[:, None] == np.arange(len(self.push))).astype(float)

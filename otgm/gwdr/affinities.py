"""Affinities of a data matrix X (N points × features), each in its cheapest form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer, normalize

from otgm.gwdr.neighbour_graphs import entropic_graph, heat_features, leading_eigenpairs, neighbour_graph
from otgm.gwdr.operators import Factor, as_operator, require_dense_size

COMPONENTS = 50
NEIGHBOURS = 10
RANK_DECAY = 2.0
PERPLEXITY = 50.0
METRICS = ("auto", "euclidean", "cosine", "hellinger")


@dataclass(frozen=True)
class Affinity:
    """An affinity built once, for several fits. Pass it as an estimator's `affinity`."""

    matrix: Any  # (N, N): an array, a SciPy sparse matrix or a Factor
    coordinates: np.ndarray  # (N, any): k-means on these gives the starting plan
    loss: str = "l2"  # what an estimator's loss="auto" stands for


def principal_components(data: np.ndarray, metric: str) -> np.ndarray:
    """At most 50 coordinates whose Euclidean distances stand for `metric` on the data.

    "cosine" scales the rows to unit length, and "hellinger" takes signed square roots before that. "auto" is
    "cosine" for wide, non-negative data, such as pixels and counts, and "euclidean" otherwise.
    """
    if metric == "auto":
        metric = "cosine" if data.shape[1] > COMPONENTS and data.min() >= 0 else "euclidean"
    if metric == "hellinger":
        roots = np.abs(data)
        data = normalize(np.copysign(np.sqrt(roots, out=roots), data, out=roots), copy=False)
    elif metric == "cosine":
        data = normalize(data)
    return data if min(data.shape) <= COMPONENTS else PCA(COMPONENTS, random_state=0).fit_transform(data)


def linear_affinity(data: np.ndarray) -> Affinity:
    """X_c X_cᵀ for the centred data: PCA's affinity."""
    centred = data - data.mean(axis=0)
    if data.shape[1] > len(data):  # the kernel is smaller than its factor
        return given_affinity(centred @ centred.T)
    return given_affinity(Factor(centred))


def mds_affinity(data: np.ndarray) -> Affinity:
    """2 X_c X_cᵀ, the doubly centred squared distances negated: the poster's kernel."""
    return linear_affinity(np.sqrt(2) * data)


def rbf_affinity(data: np.ndarray, gamma: float | None) -> Affinity:
    """The centred Gaussian kernel of kernel PCA. `gamma` defaults to 1 / the total variance."""
    require_dense_size(len(data), "The rbf kernel")
    kernel = rbf_kernel(data, gamma=gamma or 1 / (data.var(axis=0).sum() or 1))
    return given_affinity(KernelCenterer().fit(kernel).transform(kernel, copy=False))


def heat_affinity(
    points: np.ndarray, clusters: int, neighbours: int = NEIGHBOURS, decay: float = RANK_DECAY
) -> Affinity:
    """The heat kernel of the neighbour graph, as a factor."""
    features = heat_features(neighbour_graph(points, neighbours, decay), clusters)
    return Affinity(Factor(features), features)


def entropic_affinity(points: np.ndarray, clusters: int, perplexity: float = PERPLEXITY) -> Affinity:
    """The affinity of neighbour embedding, scaled to a mean entry of 1, with a spectral start."""
    graph = entropic_graph(points, perplexity)
    return Affinity(graph * len(points), heat_features(graph, clusters), loss="kl")


def given_affinity(matrix: Any, clusters: int = 1) -> Affinity:
    """Any affinity. A sparse graph gets a spectral start; the others start from k-means on the rows of C.

    The rows are taken in the basis of C's 50 leading eigenvectors, which is all but exact for a kernel.
    """
    operator = as_operator(matrix)
    if isinstance(operator, Factor):
        values, vectors = leading_eigenpairs(operator.columns.T @ operator.columns, COMPONENTS)
        return Affinity(operator, operator.columns @ (vectors * np.sqrt(np.maximum(values, 0))))
    if sparse.issparse(operator) and operator.min() >= 0:
        return Affinity(operator, heat_features(operator, clusters))
    values, vectors = leading_eigenpairs(operator, COMPONENTS)
    return Affinity(operator, vectors * values)

"""Affinities of a data matrix X (N points × features), each in its cheapest form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.preprocessing import KernelCenterer, StandardScaler

from otgm.gwdr.argument_checks import require_dense_size
from otgm.gwdr.graphs import DistinctRows, entropic_graph, find_pieces, join_pieces, neighbour_graph
from otgm.gwdr.heat_kernel import heat_features, leading_eigenpairs, scaled
from otgm.gwdr.operators import Factor, Repeated, as_operator
from otgm.gwdr.projection import COMPONENTS, Projection, large_offsets, without_offsets

NEIGHBOURS = 10
RANK_DECAY = 2.0
PERPLEXITY = 50.0


@dataclass(frozen=True)
class Affinity:
    """An affinity built once, for several fits. Pass it as an estimator's `affinity`."""

    matrix: Any  # (N, N): an array, a SciPy sparse matrix or a Factor
    coordinates: np.ndarray  # (N, any): k-means on these gives the starting plan
    loss: str = "l2"  # what an estimator's loss="auto" stands for


def principal_components(data: np.ndarray, metric: str) -> np.ndarray:
    """At most 50 coordinates whose Euclidean distances stand for `metric` on the data."""
    return Projection(data, metric).points


def linear_affinity(data: Any) -> Affinity:
    """X_c X_cᵀ for the centred data: PCA's affinity."""
    if sparse.issparse(data):  # centring would fill it in
        require_dense_size(data.shape[0], "The linear kernel of a large sparse table")
        return _centred_kernel(linear_kernel(without_offsets(data, large_offsets(data))))
    centred = data - data.mean(axis=0)
    if data.shape[1] > len(data):  # the kernel is smaller than its factor
        return kernel_affinity(centred @ centred.T)
    return kernel_affinity(Factor(centred))


def mds_affinity(data: Any) -> Affinity:
    """2 X_c X_cᵀ, the doubly centred squared distances negated: the poster's kernel."""
    return linear_affinity(np.sqrt(2) * data)


def rbf_affinity(data: Any, gamma: float | None) -> Affinity:
    """The centred Gaussian kernel of kernel PCA."""
    require_dense_size(data.shape[0], "The rbf kernel")
    data = without_offsets(data, large_offsets(data))
    return _centred_kernel(rbf_kernel(data, gamma=gamma or default_gamma(data)))


def default_gamma(data: Any) -> float:
    """1 / the total variance."""
    return 1 / (StandardScaler(with_mean=False).fit(data).var_.sum() or 1)


def _centred_kernel(kernel: np.ndarray) -> Affinity:
    centring = KernelCenterer().set_output(transform="default").fit(kernel)
    return kernel_affinity(centring.transform(kernel, copy=False))


def heat_affinity(
    points: np.ndarray, clusters: int, neighbours: int = NEIGHBOURS, decay: float = RANK_DECAY
) -> Affinity:
    """The heat kernel of the neighbour graph, as a factor."""
    rows = DistinctRows.of(points)
    graph = rows.with_links_among_copies(neighbour_graph(rows.points, neighbours, decay))
    features = _spectral_coordinates(graph, rows, clusters)
    return Affinity(Factor(features), features)


class EntropicAffinities:
    """The affinity of neighbour embedding, scaled to a mean entry of about 1.

    Only its spectral start depends on the number of clusters, so one instance serves any number.
    """

    def __init__(self, points: np.ndarray, perplexity: float = PERPLEXITY) -> None:
        rows = self.rows = DistinctRows.of(points)
        # The perplexity counts points, and a distinct row stands for several.
        perplexity = max(perplexity * (len(rows.points) / len(points)), min(perplexity, NEIGHBOURS))
        graph = self.graph = rows.with_links_among_copies(entropic_graph(rows.points, perplexity))
        if len(rows.points) == len(points):
            graph.data *= len(points)  # the spectral start is the same at any scale
            self.matrix = graph
        else:  # an edge is shared out among copies, so that each point's affinities keep their sum
            scale = np.sqrt(len(points) * graph.sum(axis=1) / (graph @ rows.counts))
            self.matrix = Repeated(scaled(graph, scale), rows.index)

    def for_clusters(self, clusters: int) -> Affinity:
        return Affinity(self.matrix, _spectral_coordinates(self.graph, self.rows, clusters), loss="kl")


def entropic_affinity(points: np.ndarray, clusters: int, perplexity: float = PERPLEXITY) -> Affinity:
    """The affinity of neighbour embedding, with a spectral start."""
    return EntropicAffinities(points, perplexity).for_clusters(clusters)


def _spectral_coordinates(graph: sparse.csr_array, rows: DistinctRows, clusters: int) -> np.ndarray:
    """The heat kernel's features (N, any), from a graph on the distinct rows."""
    pieces, piece = find_pieces(graph)
    if pieces < clusters:
        return heat_features(graph, clusters, rows.counts)[rows.index]
    # After an infinite time, heat is even within each group of pieces. Before, a large piece could be split.
    group = join_pieces(rows.points, piece, np.bincount(piece, rows.counts), clusters)
    return np.eye(clusters)[group[piece[rows.index]]]


def kernel_affinity(matrix: Any) -> Affinity:
    """A symmetric affinity that starts from k-means on the rows of C.

    The rows are taken in the basis of C's 50 leading eigenvectors, which is all but exact for a kernel.
    """
    operator: Any = as_operator(matrix)
    if isinstance(operator, Factor):
        values, vectors = leading_eigenpairs(operator.columns.T @ operator.columns, COMPONENTS)
        return Affinity(operator, operator.columns @ (vectors * np.sqrt(np.maximum(values, 0))))
    values, vectors = leading_eigenpairs(operator, COMPONENTS)
    return Affinity(operator, vectors * values)

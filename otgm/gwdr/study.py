"""What the methods of the `ari` and `gwdr` experiments compute once for a data matrix."""

from functools import cache, cached_property

import numpy as np
from scipy import sparse
from sklearn.kernel_approximation import Nystroem
from sklearn.manifold import TSNE, spectral_embedding
from sklearn.neighbors import kneighbors_graph

from otgm.gwdr import affinities
from otgm.gwdr.affinities import NEIGHBOURS, PERPLEXITY, Affinity
from otgm.gwdr.neighbour_graphs import neighbour_graph
from otgm.gwdr.row_identity import DistinctRows

EXACT_KERNEL_POINTS = 10_000  # 0.8 GB; a larger Gaussian kernel is approximated from landmarks
LANDMARKS = 500


class Study:
    """A data matrix, and the work on it that all seeds and methods share.

    Each shared result is a function of the data alone, with fixed generators, so the order of requests
    changes nothing.
    """

    def __init__(self, data: np.ndarray) -> None:
        self.data = data
        self.heat = cache(self._heat)
        self.entropic = cache(self._entropic)
        self.laplacian_eigenmap = cache(self._laplacian_eigenmap)

    @cached_property
    def components(self) -> np.ndarray:
        return affinities.principal_components(self.data, "euclidean")

    @cached_property
    def graph_points(self) -> np.ndarray:
        """Where the heat kernel and Leiden look for neighbours."""
        return affinities.principal_components(self.data, "auto")

    @cached_property
    def linear(self) -> Affinity:
        return affinities.linear_affinity(self.components)

    @cached_property
    def rbf(self) -> Affinity:
        if len(self.data) <= EXACT_KERNEL_POINTS:
            return affinities.rbf_affinity(self.components, gamma=None)
        gamma = affinities.default_gamma(self.components)
        features = Nystroem(gamma=gamma, n_components=LANDMARKS, random_state=0).fit_transform(
            self.components
        )
        return affinities.linear_affinity(features)

    @cached_property
    def mds(self) -> Affinity:
        return affinities.mds_affinity(self.data)

    @cached_property
    def tsne(self) -> np.ndarray:
        perplexity = min(PERPLEXITY, (len(self.data) - 1) / 3)
        start = "pca" if self.components.shape[1] > 1 else "random"
        model = TSNE(perplexity=perplexity, init=start, random_state=0)
        return model.fit_transform(self.components).astype(float)

    @cached_property
    def unweighted_graph(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The heat kernel's neighbours without its weights by rank, and each point's node."""
        rows = DistinctRows.of(self.graph_points)
        return neighbour_graph(rows.points, NEIGHBOURS, decay=0), rows.index

    @cached_property
    def _entropic_affinities(self) -> affinities.EntropicAffinities:
        return affinities.EntropicAffinities(self.components)

    def _heat(self, clusters: int) -> Affinity:
        return affinities.heat_affinity(self.graph_points, clusters)

    def _entropic(self, clusters: int) -> Affinity:
        return self._entropic_affinities.for_clusters(clusters)

    def _laplacian_eigenmap(self, clusters: int) -> np.ndarray:
        """The first half of scikit-learn's `SpectralClustering(affinity="nearest_neighbors")`."""
        graph = kneighbors_graph(self.components, min(NEIGHBOURS, len(self.data)), include_self=True)
        count = min(clusters, len(self.data) - 1)
        return spectral_embedding((graph + graph.T) / 2, n_components=count, drop_first=False, random_state=0)

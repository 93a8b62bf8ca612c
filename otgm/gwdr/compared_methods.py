"""The methods of the `ari` and `gwdr` experiments, on one data matrix."""

from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE, spectral_embedding
from sklearn.neighbors import kneighbors_graph

from otgm.gwdr import affinities
from otgm.gwdr.affinities import NEIGHBOURS, PERPLEXITY, Affinity
from otgm.gwdr.estimators import GWDR, SRGWClustering

Prototypes = tuple[
    np.ndarray, np.ndarray
]  # each point's prototype (N,), and the prototypes' positions (n, 2)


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
    def mds(self) -> Affinity:
        return affinities.mds_affinity(self.data)

    @cached_property
    def tsne(self) -> np.ndarray:
        return _tsne(self.components, seed=0)

    def _heat(self, clusters: int) -> Affinity:
        return affinities.heat_affinity(affinities.principal_components(self.data, "auto"), clusters)

    def _entropic(self, clusters: int) -> Affinity:
        return affinities.entropic_affinity(self.components, clusters)

    def _laplacian_eigenmap(self, clusters: int) -> np.ndarray:
        """The first half of scikit-learn's `SpectralClustering(affinity="nearest_neighbors")`."""
        graph = kneighbors_graph(self.components, min(NEIGHBOURS, len(self.data)), include_self=True)
        count = min(clusters, len(self.data) - 1)
        return spectral_embedding((graph + graph.T) / 2, n_components=count, drop_first=False, random_state=0)


def _tsne(points: np.ndarray, seed: int) -> np.ndarray:
    perplexity = min(PERPLEXITY, (len(points) - 1) / 3)
    start = "pca" if points.shape[1] > 1 else "random"
    return TSNE(perplexity=perplexity, init=start, random_state=seed).fit_transform(points).astype(float)


def _kmeans(points: np.ndarray, clusters: int, seed: int) -> np.ndarray:
    return KMeans(clusters, n_init=10, random_state=seed).fit_predict(points)


def _on_poster_kernel(study: Study, target: str, n: int, seed: int) -> np.ndarray:
    """Starts from a single k-means run on the rows of the kernel, as POT's "kmeans" start does."""
    model = SRGWClustering(n, target=target, affinity=study.mds, n_init=1, random_state=seed)
    return model.fit_predict(study.components)


def _on_heat_kernel(study: Study, n: int, seed: int) -> np.ndarray:
    return SRGWClustering(n, affinity=study.heat(n), random_state=seed).fit_predict(study.components)


# method -> affinity -> labels for (study, clusters, seed)
CLUSTERINGS: dict[str, dict[str, Callable[[Study, int, int], np.ndarray]]] = {
    "srgwi": {"mds": lambda study, n, seed: _on_poster_kernel(study, "identity", n, seed)},
    "srgwb": {
        "mds": lambda study, n, seed: _on_poster_kernel(study, "barycenter", n, seed),
        "heat": _on_heat_kernel,
    },
    "kmeans": {
        "none": lambda study, n, seed: _kmeans(study.components, n, seed),
        "heat": lambda study, n, seed: _kmeans(study.heat(n).coordinates, n, seed),
    },
    "spectral": {"knn": lambda study, n, seed: _kmeans(study.laplacian_eigenmap(n), n, seed)},
}


def _gwdr(study: Study, n: int, seed: int, **options: int) -> Prototypes:
    model = GWDR(n, affinity=study.entropic(n), random_state=seed).set_params(**options).fit(study.components)
    return model.labels_, model.embedding_


def _cluster_then_embed(study: Study, n: int, seed: int) -> Prototypes:
    """GWDR's own spectral start and placement of prototypes, with the plan held fixed."""
    return _gwdr(study, n, seed, max_iter=0)


def _embed_then_cluster(study: Study, n: int, seed: int) -> Prototypes:
    model = KMeans(n, n_init=10, random_state=seed).fit(study.tsne)
    return model.labels_, model.cluster_centers_


# All three rest on the entropic affinity, at one perplexity.
REDUCTIONS: dict[str, Callable[[Study, int, int], Prototypes]] = {
    "gwdr": _gwdr,
    "cluster-then-embed": _cluster_then_embed,
    "embed-then-cluster": _embed_then_cluster,
}

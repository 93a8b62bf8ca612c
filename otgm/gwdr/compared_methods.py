"""The methods of the `ari` and `gwdr` experiments, on one data matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from graspologic_native import leiden_csr
from sklearn.cluster import KMeans

from otgm.gwdr.estimators import GWDR, SRGWClustering
from otgm.gwdr.study import Study

# Each point's prototype (N,), and the prototypes' positions (n, 2).
Prototypes = tuple[np.ndarray, np.ndarray]


def _kmeans(points: np.ndarray, clusters: int, seed: int) -> np.ndarray:
    return KMeans(clusters, n_init=10, random_state=seed).fit_predict(points)


def _on_poster_kernel(study: Study, target: str, n: int, seed: int) -> np.ndarray:
    """Starts from a single k-means run on the rows of the kernel, as POT's "kmeans" start does."""
    model = SRGWClustering(n, target=target, affinity=study.mds, n_init=1, random_state=seed)
    return model.fit_predict(study.components)


def _on_heat_kernel(study: Study, n: int, seed: int) -> np.ndarray:
    return SRGWClustering(n, affinity=study.heat(n), random_state=seed).fit_predict(study.components)


def _leiden(study: Study, seed: int) -> np.ndarray:
    """Modularity at resolution 1, on the heat kernel's neighbours. It finds its own number of clusters.

    The neighbours weigh alike: the heat kernel's weights by rank would split the classes into fragments.
    """
    graph, nodes = study.unweighted_graph
    edges = graph.indptr.astype(np.int64), graph.indices.astype(np.int32), graph.data
    _, found = leiden_csr(*edges, graph.shape[0], iterations=2, seed=seed)
    return np.array([found[node] for node in nodes])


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
    "leiden": {"knn": lambda study, _, seed: _leiden(study, seed)},
}


@dataclass(frozen=True)
class Reduction:
    """A method of the `gwdr` experiment."""

    affinity: str  # as clustering.csv names it
    reduce: Callable[[Study, int, int], Prototypes]  # of (study, prototypes, seed)


def _gwdr(affinity: str, **options: Any) -> Reduction:
    def reduce(study: Study, n: int, seed: int) -> Prototypes:
        built = study.entropic(n) if affinity == "entropic" else getattr(study, affinity)
        model = GWDR(n, affinity=built, n_init=1, random_state=seed, **options).fit(study.components)
        return model.labels_, model.embedding_

    return Reduction(affinity, reduce)


def _embed_then_cluster(study: Study, n: int, seed: int) -> Prototypes:
    model = KMeans(n, n_init=10, random_state=seed).fit(study.tsne)
    return model.labels_, model.cluster_centers_


# Those on the entropic affinity share one perplexity.
REDUCTIONS = {
    "gwdr": _gwdr("entropic"),
    "gwdr-random": _gwdr("entropic", init="random"),
    "gwdr-pca": _gwdr("linear"),
    "gwdr-kernel-pca": _gwdr("rbf"),
    "cluster-then-embed": _gwdr("entropic", max_iter=0),  # GWDR's start, with the plan held fixed
    "embed-then-cluster": Reduction("entropic", _embed_then_cluster),
}

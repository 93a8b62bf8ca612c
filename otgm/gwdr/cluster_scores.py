"""Scores of a clustering and of its prototypes, as fractions."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.metrics.cluster import contingency_matrix

SILHOUETTE_SAMPLE = 2000


def _agreement(classes: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    return {
        "ari": metrics.adjusted_rand_score(classes, groups),
        "nmi": metrics.normalized_mutual_info_score(classes, groups),
    }


def cluster_scores(points: np.ndarray, labels: np.ndarray, classes: np.ndarray | None) -> dict[str, float]:
    """The silhouette of the clusters among `points`, and with true classes, ARI, NMI and homogeneity.

    The silhouette is taken on a fixed sample. It is 0 where it is undefined: when all points share a
    cluster, or none do.
    """
    sample = np.random.default_rng(0).permutation(len(points))[:SILHOUETTE_SAMPLE]
    defined = 1 < len(np.unique(labels[sample])) < len(sample)
    scores = {"silhouette": metrics.silhouette_score(points[sample], labels[sample]) if defined else 0.0}
    if classes is None:
        return scores
    return {
        **_agreement(classes, labels),
        "homogeneity": metrics.homogeneity_score(classes, labels),
        **scores,
    }


def prototype_scores(embedding: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> dict[str, float]:
    """Homogeneity of the assignment, and three scores of the prototypes' layout (n, d).

    The silhouette labels each prototype by its majority class. ARI and NMI compare the classes with a k-means
    of the prototypes into as many groups. Prototypes weigh as many points as they hold.
    """
    used, members, counts = np.unique(labels, return_inverse=True, return_counts=True)
    table = contingency_matrix(classes, members)
    positions = embedding[used]
    kmeans = KMeans(min(len(table), len(np.unique(positions, axis=0))), n_init=10, random_state=0)
    return {
        **_agreement(classes, kmeans.fit_predict(positions, sample_weight=counts)[members]),
        "homogeneity": metrics.homogeneity_score(classes, labels),
        "silhouette": weighted_silhouette(positions, table.argmax(axis=0), counts),
    }


def weighted_silhouette(positions: np.ndarray, groups: np.ndarray, counts: np.ndarray) -> float:
    """The mean silhouette of a cloud with `counts[k]` points at `positions[k]`; 0 for a single group."""
    own = groups[:, None] == np.unique(groups)
    if own.shape[1] < 2:
        return 0.0
    sizes = counts @ own
    sums = cdist(positions, positions) @ (own * counts[:, None])
    others = own @ sizes - 1
    inside = sums[own] / np.maximum(others, 1)
    outside = np.where(own, np.inf, sums / sizes).min(axis=1)
    widths = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
    return float(np.average(np.where(others > 0, widths, 0), weights=counts))

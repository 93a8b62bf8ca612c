"""How the heat kernel's one setting was chosen without labels: `python -m benchmarks.choose_heat DATA_DIR`.

A setting's stability is the mean ARI between its clusterings of three random 80% subsamples, on the points
that they share. The setting with the best mean over the three data sets is the default.
"""

import sys
from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from otgm.datasets import coil, mnist
from otgm.datasets.raw import Raw
from otgm.gwdr.affinities import heat_affinity, principal_components

METRICS = ("euclidean", "cosine", "hellinger")
GRAPHS = ((3, 0), (5, 0), (10, 0), (10, 2))  # neighbours, rank decay


def stability(points: np.ndarray, clusters: int, neighbours: int, decay: float) -> float:
    found = np.full((3, len(points)), -1)
    for seed, labels in enumerate(found):
        sample = np.random.default_rng(seed).permutation(len(points))[: int(0.8 * len(points))]
        features = heat_affinity(points[sample], clusters, neighbours, decay).coordinates
        labels[sample] = KMeans(clusters, n_init=10, random_state=seed).fit_predict(features)
    shared = [np.array(pair)[:, np.min(pair, axis=0) >= 0] for pair in combinations(found, 2)]
    return float(np.mean([adjusted_rand_score(*pair) for pair in shared]))


def main(data_dir: Path) -> None:
    sets = [
        (mnist.load(Raw(data_dir / "mnist")).data, 10),
        (mnist.load(Raw(data_dir / "fashion-mnist")).data, 10),
        (coil.load(Raw(data_dir / "coil-20-proc")).data, 20),
    ]
    print("metric,neighbours,decay,mnist,fashion-mnist,coil-20,mean")
    for metric in METRICS:
        reduced = [(principal_components(data, metric), clusters) for data, clusters in sets]
        for graph in GRAPHS:
            scores = [stability(points, clusters, *graph) for points, clusters in reduced]
            print(metric, *graph, *np.round([*scores, np.mean(scores)], 3), sep=",", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""What the approximate neighbours and eigenvectors cost in quality: `python -m benchmarks.cluster_exactness`.

Each set is clustered with both limits above its size, and then with both below. Real sets are read from
$OTGM_DATA, where it has them.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from benchmarks.augmented_digits import augmented_digits
from benchmarks.harness import RESULTS
from otgm.datasets import fashion_mnist, mnist
from otgm.datasets.raw import Raw
from otgm.files import write_text
from otgm.gwdr import GWDR, SRGWClustering, affinities, heat_kernel, neighbours

SEEDS = range(10)
QUERIES = 1000


def _sets() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name, loader in ("mnist", mnist), ("fashion-mnist", fashion_mnist):
        folder = Path(os.environ.get("OTGM_DATA", ""), name)
        if folder.is_dir():
            matrix = loader.load(Raw(folder))
            yield name, matrix.data, np.asarray(matrix.labels)
    yield "distorted digits", *augmented_digits(70_000)


def _scores(data: np.ndarray, classes: np.ndarray, limit: int) -> dict[str, float]:
    """The affinities are those of the estimators' defaults, built once for all seeds."""
    floor, plain = (affinities.principal_components(data, metric) for metric in ("auto", "euclidean"))
    with patch.object(neighbours, "EXACT_POINTS", limit), patch.object(heat_kernel, "LARGE_GRAPH", limit):
        found = neighbours.nearest_others(floor, 3 * affinities.NEIGHBOURS)[1][:QUERIES]
        built = {
            SRGWClustering: affinities.heat_affinity(floor, 10),
            GWDR: affinities.entropic_affinity(plain, 10),
        }
    true = neighbours.nearest(floor, floor[:QUERIES], found.shape[1] + 1)[1][:, 1:]
    scores = {"recall": 100 * neighbours.recall(found, true)}
    for kind, affinity in built.items():
        labels = [kind(10, affinity=affinity, random_state=seed).fit_predict(plain) for seed in SEEDS]
        scores[f"ari_{kind.__name__}"] = 100 * np.mean([adjusted_rand_score(classes, own) for own in labels])
    return scores


def main() -> None:
    rows = []
    for name, data, classes in _sets():
        for search, limit in ("exact", len(data)), ("approximate", 1000):
            rows.append({"set": name, "rows": len(data), "search": search} | _scores(data, classes, limit))
            print(rows[-1], flush=True)
    write_text(RESULTS / "cluster-exactness.csv", pd.DataFrame(rows).round(1).to_csv(index=False))


if __name__ == "__main__":
    main()

"""A million rows of 50 columns, from rows to labels: `python -m benchmarks.cluster_million [ROWS]`.

The rows are principal components of distorted digits. Each method has a process of its own, whose peak
memory includes the rows.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from tqdm import tqdm

from benchmarks.augmented_digits import augmented_digits
from benchmarks.harness import RESULTS
from otgm.files import write_text
from otgm.gwdr import GWDR, SRGWClustering
from otgm.gwdr.compared_methods import CLUSTERINGS, Study

ROWS_AT_ONCE = 20_000
METHODS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "SRGWClustering": SRGWClustering(10, random_state=0).fit_predict,
    "GWDR": GWDR(10, random_state=0).fit_predict,
    "k-means": KMeans(10, n_init=10, random_state=0).fit_predict,
    "Leiden": lambda rows: CLUSTERINGS["leiden"]["knn"](Study(rows), 10, 0),
}


def write_rows(folder: Path, count: int) -> None:
    projection, rows, digits = PCA(50, random_state=0).fit(augmented_digits(5_000)[0]), [], []
    for seed, first in enumerate(range(0, count, ROWS_AT_ONCE)):
        images, own = augmented_digits(min(ROWS_AT_ONCE, count - first), seed)
        rows.append(projection.transform(images))
        digits.append(own)
    np.save(folder / "rows.npy", np.concatenate(rows))
    np.save(folder / "digits.npy", np.concatenate(digits))


def measure(method: str, folder: Path) -> dict[str, object]:
    rows, started = np.load(folder / "rows.npy"), time.perf_counter()
    labels = METHODS[method](rows)
    return {
        "method": method,
        "rows": len(rows),
        "seconds": round(time.perf_counter() - started),
        "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2),  # from KiB
        "clusters": len(np.unique(labels)),
        "ari": round(100 * adjusted_rand_score(np.load(folder / "digits.npy"), labels), 1),
    }


def main(count: str = "1000000") -> None:
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        pool.submit(write_rows, Path(name), int(count)).result()
        measured = pool.map(measure, METHODS, [Path(name)] * len(METHODS))
        table = pd.DataFrame(tqdm(measured, "methods", len(METHODS)))
    write_text(RESULTS / "cluster-million.csv", table.to_csv(index=False))
    print(table.to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])

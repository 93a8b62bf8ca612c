"""Time and memory of clustering 70,000 images of 784 pixels: `python -m benchmarks.cluster_70k`."""

import resource
import time

from sklearn.metrics import adjusted_rand_score

from benchmarks.augmented_digits import augmented_digits
from otgm.gwdr import SRGWClustering


def main() -> None:
    images, digits = augmented_digits(70_000)
    began = time.process_time()
    labels = SRGWClustering(n_clusters=10, random_state=0).fit_predict(images)
    seconds = time.process_time() - began
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts in KiB
    print(
        f"{seconds:.0f} CPU seconds, {peak_gb:.2f} GB at peak, ARI {adjusted_rand_score(digits, labels):.3f}"
    )


if __name__ == "__main__":
    main()

"""How long a person waits for `otgm place`, on two threads: `python -m benchmarks.place_time`.

The real sets are read from $OTGM_DATA, where it has them. The large leaves are drawn, at 2,160 pixels.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

from benchmarks.harness import RESULTS
from otgm import Placer
from otgm.datasets.labels import read_labels
from otgm.datasets.leaves import leaf
from otgm.files import write_text

REFERENCES, PLACED = 20, 10
SETS = {"fly-wings": "wings.tps", "openfield": "", "mirror-mouse": "CollectedData.csv"}


def _sets() -> Iterator[tuple[str, list[Image.Image], np.ndarray]]:
    for name, file in SETS.items():
        path = Path(os.environ.get("OTGM_DATA", ""), name, file)
        if path.exists():
            labels = read_labels(path)
            objects = labels.objects[: REFERENCES + PLACED]
            points = [[item.keypoints.get(key, (np.nan, np.nan)) for key in labels.names] for item in objects]
            yield name, [labels.picture(item.image) for item in objects], np.array(points)
    drawn = [leaf(number, scale=9) for number in range(REFERENCES + PLACED)]
    yield "large leaves", [image for image, _ in drawn], np.array([points for _, points in drawn])


def main() -> None:
    torch.set_num_threads(2)
    rows = []
    for name, images, points in _sets():
        started = time.perf_counter()
        placer = Placer(progress=False).fit(images[:REFERENCES], points[:REFERENCES])
        fitted = time.perf_counter()
        placer.predict(images[REFERENCES:])
        rows.append((name, *images[0].size, fitted - started, (time.perf_counter() - fitted) / PLACED))
    table = pd.DataFrame(rows, columns=["set", "width", "height", "fit_s", "image_s"]).round(2)
    write_text(RESULTS / "place-time.csv", table.to_csv(index=False))
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()

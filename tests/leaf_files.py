"""The drawn leaves as a user's files."""

import numpy as np
import pandas as pd

from otgm.datasets.leaves import NAMES, leaf


def leaves(numbers, **how):
    images, points = zip(*(leaf(number, **how) for number in numbers), strict=True)
    return list(images), np.array(points)


def write_leaves(folder, count, labelled):
    """`count` images in `images/`, and the first few labelled in `labels.csv`. Returns everyone's rows."""
    (folder / "images").mkdir(parents=True)
    rows = []
    for number, (image, points) in enumerate(zip(*leaves(range(count)), strict=True)):
        image.save(folder / "images" / f"leaf{number}.png")
        rows += [
            (f"images/leaf{number}.png", name, *point) for name, point in zip(NAMES, points, strict=True)
        ]
    table = pd.DataFrame(rows, columns=["image", "keypoint", "x", "y"])
    table.head(labelled * len(NAMES)).to_csv(folder / "labels.csv", index=False)
    return table

"""Draw a folder to try `otgm place` on: `python examples/draw_leaves.py [FOLDER]`.

It holds 20 images, the labels of five in `five.csv`, and those of two more in `corrected.csv`.
"""

import sys
from pathlib import Path

import pandas as pd

from otgm.datasets.leaves import NAMES, leaf


def main(name: str = "leaves") -> None:
    folder, rows = Path(name), []
    (folder / "images").mkdir(parents=True)
    for number in range(20):
        image, points = leaf(number, turn=0.9 * number, scale=2)
        image.save(folder / "images" / f"{number}.png")
        for keypoint, (x, y) in zip(NAMES, points, strict=True):
            rows.append((f"images/{number}.png", keypoint, x, y))
    table = pd.DataFrame(rows, columns=["image", "keypoint", "x", "y"])
    table[: 5 * len(NAMES)].to_csv(folder / "five.csv", index=False)
    table[5 * len(NAMES) : 7 * len(NAMES)].to_csv(folder / "corrected.csv", index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Draw docs/placement.png from the manual's example: `python -m benchmarks.place_picture leaves/all.csv`."""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

SHOWN = {0: "Labelled", 2: "Labelled", 8: "Placed", 13: "Placed"}


def main(file: str) -> None:
    table, figure = pd.read_csv(file), Figure((10, 1.95), layout="constrained")
    for axes, (number, title) in zip(figure.subplots(1, len(SHOWN)), SHOWN.items(), strict=True):
        name = f"images/{number}.png"
        own = table[table["image"] == name]
        axes.imshow(Image.open(Path(file).parent / name).convert("RGB"))
        colour = "white" if title == "Labelled" else "darkorange"
        axes.plot(own["x"], own["y"], "o", color=colour, markeredgecolor="black", markersize=4.5)
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    figure.savefig(Path(__file__).parents[1] / "docs" / "placement.png", dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])

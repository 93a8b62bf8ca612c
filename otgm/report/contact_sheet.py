"""The audit's picture: a close-up of each of the most suspect labels, with its whole object beside it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

COLUMNS = 4
SIDE = 260  # pixels, at most, of a panel's picture


def _show(
    axes: Axes, image: Image.Image, centre: np.ndarray, reach: float, row: dict[Any, Any], size: float
) -> None:
    """A square around `centre`, so that the aspect is kept."""
    left, top, right, bottom = np.r_[np.floor(centre - reach), np.ceil(centre + reach)].tolist()
    part = image.crop((left, top, right, bottom))
    part.thumbnail((SIDE, SIDE))
    axes.imshow(part, extent=(left, right, bottom, top))
    axes.plot(row["x"], row["y"], "X", color="red", markeredgecolor="white", markersize=size, mew=0.6)
    axes.plot(
        row["suggested_x"], row["suggested_y"], "o", color="lime", fillstyle="none", markersize=size, mew=1.5
    )
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()


def contact_sheet(
    ranked: pd.DataFrame, count: int, picture: Callable[[str], Image.Image], verdict: str
) -> Figure:
    """`ranked` has the columns of audit.csv and `object`. Its first `count` rows are shown."""
    rows = math.ceil(min(count, len(ranked)) / COLUMNS)
    height = 2.3 * rows + 0.7
    figure = Figure((3.7 * COLUMNS, height))
    key = "Red cross: as labelled. Green ring: the likely place. Left: the object. Right: a close-up."
    figure.suptitle(f"{verdict}\n{key}", y=1 - 0.1 / height)
    grid = figure.add_gridspec(
        rows,
        COLUMNS,
        left=0.01,
        right=0.99,
        bottom=0.1 / height,
        top=1 - 1.05 / height,
        wspace=0.08,
        hspace=0.35,
    )
    for place, row in enumerate(ranked.head(count).to_dict("records")):
        image = picture(row["image"])
        both = np.array([[row["x"], row["y"]], [row["suggested_x"], row["suggested_y"]]])
        points = np.vstack([ranked.loc[ranked["object"] == row["object"], ["x", "y"]], both])
        extent = max(np.ptp(points, axis=0).max(), 24)
        halves = grid[place].subgridspec(1, 2, wspace=0.02)
        whole, close = figure.add_subplot(halves[0]), figure.add_subplot(halves[1])
        _show(whole, image, (points.min(0) + points.max(0)) / 2, 0.65 * extent, row, 6)
        _show(close, image, both.mean(0), max(0.8 * np.ptp(both, axis=0).max(), extent / 16, 12), row, 10)
        title = f"{place + 1}. {row['name'][-44:]}\nkeypoint {row['keypoint'][:16]}, trust {row['trust']:.2g}"
        if row["expected"]:
            title += f", expected {row['expected'][:16]}"
        whole.set_title(title, fontsize=8, loc="left", parse_math=False)
    return figure

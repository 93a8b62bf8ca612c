"""A figure of matched pairs: a row for each method, and a column for each pair of images."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from otgm.report.pictures import PAGE_INCHES, Lettering, clipped

_LOOKS: dict[str, tuple[str, Any]] = {"Right match": ("#00e07a", "-"), "Wrong match": ("#ff2d2d", "--")}
_GAP = 6  # pixels between a pair's images
_ABOVE, _LEGEND = 0.17, 0.25  # inches


class DrawnPair(NamedTuple):
    title: str
    images: tuple[np.ndarray, np.ndarray]  # square, and equally large
    points: tuple[np.ndarray, np.ndarray]  # (n, 2) and (m, 2), in their pixels
    matching: np.ndarray  # (n,) each source point's target, or -1
    truth: np.ndarray


def _draw(axes: Axes, pair: DrawnPair) -> None:
    side = len(pair.images[0])
    both = np.hstack([pair.images[0], np.full((side, _GAP, 3), 255, np.uint8), pair.images[1]])
    axes.imshow(both, extent=(0, both.shape[1], side, 0), interpolation="none")
    starts, ends = pair.points[0], pair.points[1] + [side + _GAP, 0]
    right = pair.matching == pair.truth
    for chosen, (colour, stroke) in zip((right, ~right), _LOOKS.values(), strict=True):
        matched = chosen & (pair.matching >= 0)
        lines = list(np.stack([starts[matched], ends[pair.matching[matched]]], 1))
        axes.add_collection(LineCollection(lines, colors=colour, linestyles=stroke, linewidths=0.7), False)
    x, y = np.vstack([starts, ends]).T
    axes.scatter(x, y, s=6, c="white", edgecolors="black", linewidths=0.4, zorder=3)
    axes.set(xlim=(0, both.shape[1]), ylim=(side, 0))
    axes.set_axis_off()


def drawn_pairs(rows: Sequence[Sequence[DrawnPair]], lettering: Lettering) -> Figure:
    columns = len(rows[0])
    pitch = PAGE_INCHES / columns
    width = pitch - 0.08
    total = len(rows) * (width / 2 + _ABOVE) + _LEGEND
    figure = Figure((PAGE_INCHES, total))
    for row, column in np.ndindex(len(rows), columns):
        bottom = total - (row + 1) * (width / 2 + _ABOVE)
        place = (column * pitch + 0.04) / PAGE_INCHES, bottom / total, width / PAGE_INCHES, width / 2 / total
        axes = figure.add_axes(place)
        _draw(axes, rows[row][column])
        axes.set_title(clipped(lettering(rows[row][column].title), width), pad=2, y=1, loc="left")
    keys = [Line2D([], [], color=colour, linestyle=stroke) for colour, stroke in _LOOKS.values()]
    keys.append(Line2D([], [], linestyle="", marker="o", color="black", mfc="white", ms=3, mew=0.5))
    figure.legend(keys, [*_LOOKS, "Keypoint"], loc="lower center", ncols=3, borderaxespad=0.1)
    return figure

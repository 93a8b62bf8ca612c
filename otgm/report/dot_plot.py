"""The overview figure: a band of panels for each experiment, in which every method has a row."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import blended_transform_factory

from otgm.report.pictures import COLOURS, COLUMN_INCHES, Lettering, clipped, inches_of
from otgm.report.table import WITHIN_NOISE, Entry, Table

# In inches. An automatic layout would take seconds.
_ROW, _ABOVE, _BELOW, _LEGEND = 0.125, 0.4, 0.25, 0.42
_EDGE, _LONGEST_NAME, _GAP, _FIGURES = 0.05, 1.35, 0.12, 0.3
_LEAST_SPAN = 4  # points on an axis, or a trivial gap would fill the panel
_GREY = "#555555"


class _Line(NamedTuple):
    label: str
    entries: list[Entry]  # none for a block's heading
    colour: str


def _lines(table: Table, lettering: Lettering) -> list[_Line]:
    lines = []
    for heading, rows in table.blocks.items():
        colour = COLOURS[bool(heading)]
        if heading:
            lines.append(_Line(heading, [], colour))
        for row in rows:
            name = lettering(table.shown_labels(row)[table.method_column])
            lines.append(_Line(clipped(name, _LONGEST_NAME), row.entries, colour))
    return lines


def _panel(axes: Axes, lines: list[_Line], column: int) -> None:
    shown = {y: line.entries[column] for y, line in enumerate(lines) if line.entries}
    shown = {y: entry for y, entry in shown.items() if entry.value is not None}
    rows, colours = list(shown), [lines[y].colour for y in shown]
    means, spreads = np.array([(entry.value, entry.deviation or 0) for entry in shown.values()]).T
    faces = [lines[y].colour if e.best or WITHIN_NOISE in e.marks else "white" for y, e in shown.items()]
    beside = axes.get_yaxis_transform()
    axes.hlines(rows, 0, 1, "#e5e5e5", transform=beside, linewidth=0.5)
    axes.hlines(rows, means - spreads, means + spreads, colours, linewidth=0.9)
    axes.scatter(means, rows, 13, faces, edgecolors=colours, linewidths=0.8, zorder=3)
    for y, entry in shown.items():
        text = axes.text(1, y, f" {entry.value:.1f}", transform=beside, size=6, va="center_baseline")
        text.set(color=_GREY, weight="bold" if entry.best else "normal")
    high = (means + spreads).max()
    low = min((means - spreads).min(), high - _LEAST_SPAN)
    margin = 0.07 * (high - low)
    axes.set(xlim=(low - margin, high + margin), ylim=(len(lines) - 0.3, -0.5), yticks=[])
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))
    axes.tick_params(length=2, width=0.6, pad=1.5, labelsize=6)
    axes.spines["left"].set_visible(False)


def _add_legend(figure: Figure) -> None:
    dot: dict[str, Any] = {"color": COLOURS[0], "marker": "o", "markersize": 3.6, "mew": 0.8, "linestyle": ""}
    keys = {
        "Best of its block, or within noise of it": Line2D([], [], **dot),
        "Below the best": Line2D([], [], markerfacecolor="white", **dot),
        "One standard deviation over seeds": Line2D([], [], color=COLOURS[0], linewidth=0.9),
    }
    columns = 3 if figure.get_figwidth() > COLUMN_INCHES else 1
    figure.legend(keys.values(), keys, loc="lower center", ncols=columns, labelspacing=0.2, borderaxespad=0)


def dot_plot(bands: Sequence[Table], width: float, lettering: Lettering) -> Figure:
    """A band for each table, and in it a panel for each column. Every column must hold a figure."""
    lines = [_lines(table, lettering) for table in bands]
    bottoms = list(accumulate(_ABOVE + _ROW * len(own) + _BELOW for own in lines))
    total = bottoms[-1] + _LEGEND
    figure = Figure((width, total))
    left = _EDGE + max(inches_of(line.label) for own in lines for line in own if line.entries) + _GAP
    pitch = (width - left + _GAP) / max(len(table.columns) for table in bands)
    for table, own, bottom in zip(bands, lines, bottoms, strict=True):
        y, height = total - bottom + _BELOW, _ROW * len(own)
        figure.text(_EDGE / width, (y + height + 0.23) / total, table.title, weight="bold")
        for column, heading in enumerate(table.columns):
            x, breadth = left + column * pitch, pitch - _GAP - _FIGURES
            axes = figure.add_axes((x / width, y / total, breadth / width, height / total))
            axes.set_title(clipped(lettering(heading), pitch - _GAP), pad=3, y=1, loc="left")
            _panel(axes, own, column)
        margin = blended_transform_factory(figure.transFigure, axes.transData)
        for row, (label, entries, colour) in enumerate(own):
            text = figure.text(_EDGE / width, row, label, transform=margin, va="center_baseline")
            if not entries:
                text.set(color=colour, style="italic")
    _add_legend(figure)
    return figure

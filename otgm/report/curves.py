"""Scores as curves over a setting, with a panel for each data set. Marks and strokes differ, also in grey."""

import math
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter, NullLocator

from otgm.config.names import METHOD_SOURCES
from otgm.evaluation import mention
from otgm.evaluation.notes import Note
from otgm.report.pictures import COLOURS, COLUMN_INCHES, PAGE_INCHES, Lettering, inches_of, wrapped

BANDS = Note.in_full("Bands are one standard deviation over seeds.")
_MARKERS = "os^Dv<>"
_STROKES = ("-", "--", ":", "-.")
_PANELS_IN_A_ROW = 3


class Curve(NamedTuple):
    label: str  # that of a built-in method gives it the same look in every figure
    x: Sequence[float]
    mean: Sequence[float]
    deviation: Sequence[float]


class Panel(NamedTuple):
    title: str
    curves: list[Curve]


def _looks(labels: Sequence[str]) -> dict[str, int]:
    """A built-in method has its own, and the others take those that are left."""
    built_in = {mention.method(name): look for look, name in enumerate(METHOD_SOURCES)}
    plain = {label: label.replace(mention.BORROWED_MARK, "") for label in labels}
    looks = {label: built_in[plain[label]] for label in labels if plain[label] in built_in}
    free = (look for look in count() if look not in looks.values())
    return looks | dict(zip([label for label in labels if label not in looks], free, strict=False))


def _draw(axes: Axes, curve: Curve, look: int) -> Line2D:
    hollow, kind = divmod(look, len(_MARKERS))
    hue = (kind + 3 * hollow) % len(COLOURS)
    colour, stroke = COLOURS[hue], _STROKES[(hue + 2 * hollow) % len(_STROKES)]  # no two lines share both
    mean, deviation = np.array(curve.mean), np.array(curve.deviation)
    (line,) = axes.plot(curve.x, mean, color=colour, linestyle=stroke, lw=0.9, marker=_MARKERS[kind])
    line.set(markerfacecolor="white" if hollow else colour, markersize=3.5, mew=0.7)
    axes.fill_between(curve.x, mean - deviation, mean + deviation, color=colour, alpha=0.07, linewidth=0)
    return line


def _set_scales(axes: Axes, panel: Panel, logarithmic: str) -> None:
    if "x" in logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    means = [value for curve in panel.curves for value in curve.mean]
    if "y" in logarithmic and min(means) > 0:
        axes.set(yscale="log", ylim=(min(means) / 1.5, max(means) * 1.5))
        axes.yaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)),
            major_formatter=FormatStrFormatter("%g"),
            minor_formatter=NullFormatter(),
        )
    ticks = sorted({value for curve in panel.curves for value in curve.x})
    ticks = ticks[:: math.ceil(len(ticks) / 8)]
    axes.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
    axes.grid(axis="y", color="#e5e5e5", linewidth=0.5)
    axes.set_axisbelow(True)


def curve_panels(
    panels: Sequence[Panel], axis_labels: tuple[str, str], lettering: Lettering, logarithmic: str = ""
) -> Figure:
    """One legend lists all curves as they end, from the top. `logarithmic` holds "x", "y" or both."""
    curves = [curve for panel in panels for curve in sorted(panel.curves, key=lambda each: -each.mean[-1])]
    labels = list(dict.fromkeys(curve.label for curve in curves))
    texts = [wrapped(lettering(label), 1.15) for label in labels]
    width = PAGE_INCHES if len(panels) > 1 else COLUMN_INCHES
    legend_columns = max(int(width / (max(map(inches_of, texts)) + 0.45)), 1)
    legend_lines = math.ceil(len(texts) / legend_columns) + sum(text.count("\n") for text in texts)
    columns = min(len(panels), _PANELS_IN_A_ROW)
    rows = math.ceil(len(panels) / columns)
    figure = Figure((width, 2.1 * rows + 0.15 * legend_lines), layout="constrained")
    lines: dict[str, Line2D] = {}
    looks = _looks(labels)
    for place, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, place + 1)
        for curve in panel.curves:
            lines[curve.label] = _draw(axes, curve, looks[curve.label])
        _set_scales(axes, panel, logarithmic)
        axes.set(title=wrapped(lettering(panel.title), 2), xlabel=axis_labels[0])
        axes.set_ylabel("" if place % columns else axis_labels[1])
    handles = [lines[label] for label in labels]
    legend = figure.legend(
        handles,
        [""] * len(handles),
        loc="outside lower center",
        ncols=legend_columns,
        columnspacing=1,
        handlelength=2.6,
    )
    for entry, text in zip(legend.get_texts(), texts, strict=True):
        entry.set_text(text)  # set afterwards, as legend() may skip a name that starts with "_"
    return figure

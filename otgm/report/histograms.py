"""Histograms of the similarity of true and of noisy correspondences."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from otgm.report.pictures import COLUMN_INCHES, Lettering, clipped

_LIGHT, _DARK = "#9ecae8", "#a03000"
_COLUMNS = 3
# In inches. An automatic layout would take seconds.
_HEIGHT, _ABOVE, _BELOW, _GAP, _MARGIN = 0.55, 0.17, 0.19, 0.1, 0.18


class Similarities(NamedTuple):
    title: str
    cosines: np.ndarray  # (K,)
    noisy: np.ndarray  # (K,) boolean
    auroc: float


def _two_ticks(axes: Axes, low: float, high: float) -> None:
    """Far enough apart for their labels, in a panel too narrow for matplotlib's choice."""
    digits = min(4, math.ceil(-math.log10((high - low) / 5)))
    ticks = np.round(low + (high - low) * np.array([0.2, 0.8]), digits)
    axes.set_xticks(ticks, [f"{tick:z.{max(digits, 0)}f}" for tick in ticks])


def _histogram(axes: Axes, similarity: np.ndarray, noisy: np.ndarray) -> None:
    edges = np.histogram_bin_edges(similarity[np.isfinite(similarity)], 30)
    for chosen, label, colour in ((~noisy, "True", _LIGHT), (noisy, "Noisy", _DARK)):
        counts = np.histogram(similarity[chosen], edges)[0]
        density = counts / max(counts.sum(), 1) / np.diff(edges)
        axes.stairs(density, edges, fill=colour == _LIGHT, color=colour, linewidth=0.7, label=label)
    axes.set(yticks=[], ylim=(0, 1.4 * axes.get_ylim()[1]))  # room for the AUROC
    axes.spines["left"].set_visible(False)
    _two_ticks(axes, edges[0], edges[-1])


def similarity_histograms(panels: Sequence[Similarities], lettering: Lettering) -> Figure:
    columns = min(len(panels), _COLUMNS)
    pitch, row_height = COLUMN_INCHES / columns, _ABOVE + _HEIGHT + _BELOW
    total = math.ceil(len(panels) / columns) * row_height + 2 * _MARGIN
    figure = Figure((COLUMN_INCHES, total))
    for place, panel in enumerate(panels):
        row, column = divmod(place, columns)
        left, bottom = column * pitch + _GAP / 2, total - _MARGIN - (row + 1) * row_height + _BELOW
        axes = figure.add_axes(
            (left / COLUMN_INCHES, bottom / total, (pitch - _GAP) / COLUMN_INCHES, _HEIGHT / total)
        )
        _histogram(axes, panel.cosines, panel.noisy)
        axes.tick_params(length=2, width=0.6, pad=1.5, labelsize=6)
        axes.text(0, 1, f"AUROC {panel.auroc:.3f}", transform=axes.transAxes, size=5.5, va="top")
        axes.set_title(clipped(lettering(panel.title), pitch - _GAP), pad=3, y=1, loc="left")
    figure.legend(*axes.get_legend_handles_labels(), loc="upper center", ncols=2, borderaxespad=0)
    figure.supxlabel("Cosine similarity", size=7, y=0.005)
    return figure

"""What all figures share: one style, text that is never read as mathematics, and small PNG files."""

import io
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.dpi": 110,
}
_COLOURS = {
    "otgm": "#0072b2",
    "otgm-trust": "#d55e00",
    "bbgm": "#009e73",
    "common": "#e69f00",
    "asar": "#cc79a7",
    "infonce": "#56b4e9",
    "hungarian": "#888888",
}
_FURTHER_COLOURS = ("#000000", "#7b3294", "#8c510a", "#6b8e23", "#b2182b")
_CHARACTERS_PER_INCH = 16


@dataclass(frozen=True)
class Picture:
    name: str  # of its file
    caption: str
    png: bytes

    @classmethod
    def of(cls, figure: Figure, name: str, caption: str) -> Self:
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        stream = io.BytesIO()
        image.quantize(256, Image.Quantize.MAXCOVERAGE).save(
            stream, "PNG"
        )  # a third of the size, as a palette
        return cls(name, caption, stream.getvalue())


def titled_figure(size: tuple[float, float], title: str, warning: str, footnote: str) -> Figure:
    """A figure that carries its own caveats, since it will be seen without its table."""
    figure = Figure(size, layout="constrained")
    figure.suptitle(
        "\n".join(filter(None, [title, warning])), color="#b00020" if warning else "black", size=10
    )
    figure.supxlabel(
        textwrap.fill(footnote, int(size[0] * _CHARACTERS_PER_INCH), break_on_hyphens=False),
        size=7,
        color="#555555",
    )
    return figure


def colours(methods: Iterable[str]) -> list[str]:
    """Our methods keep their colour in every figure."""
    further = 0
    chosen = []
    for method in methods:
        chosen.append(_COLOURS.get(method, _FURTHER_COLOURS[further % len(_FURTHER_COLOURS)]))
        further += method not in _COLOURS
    return chosen

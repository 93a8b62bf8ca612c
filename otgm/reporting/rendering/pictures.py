"""What all figures share: the width of a paper's column, one style, and files without captions in them."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeVar

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from otgm.evaluation.mention import Spelling, spelled
from otgm.evaluation.notes import Note
from otgm.reporting.rendering.fonts import FAMILIES, drawable
from otgm.reporting.rendering.tabular import even_slices

COLUMN_INCHES, PAGE_INCHES = 3.25, 6.75
COLOURS = ("#0072b2", "#d55e00", "#000000", "#009e73", "#b87d00", "#b0508c", "#707070")
MOST_METHODS = 14  # in one figure
_STYLE: Any = {
    "text.parse_math": False,
    "font.family": FAMILIES,
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.dpi": 220,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}

Item = TypeVar("Item")
Lettering = Callable[[str], str]  # from a text with mentions to what a figure shows


class Files(NamedTuple):
    png: bytes
    pdf: bytes


@dataclass(frozen=True)
class Picture:
    name: str  # of its files
    title: str
    draw: Callable[[Lettering], Figure]
    notes: list[Note] = field(default_factory=list)
    warning: str = ""
    wide: bool = False  # it takes both columns of a paper

    def worded(self, spelling: Spelling) -> Self:
        notes = [note.worded(spelling) for note in self.notes]
        return replace(
            self, title=spelled(self.title, spelling), notes=notes, warning=spelled(self.warning, spelling)
        )

    def files(self, spelling: Spelling) -> Files:
        png, pdf = io.BytesIO(), io.BytesIO()
        with matplotlib.rc_context(_STYLE):
            figure = self.draw(lambda text: drawable(spelled(text, spelling)))
            (canvas := FigureCanvasAgg(figure)).draw()
            image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
            figure.set_layout_engine("none")  # laying out takes longer than drawing, so it is done once
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        image.quantize(256, Image.Quantize.MAXCOVERAGE).save(png, "PNG")  # a third of the size
        return Files(png.getvalue(), pdf.getvalue())


def in_figures(
    name: str, title: str, methods: Sequence[Item], most: int = MOST_METHODS
) -> Iterator[tuple[str, str, Sequence[Item]]]:
    """The name, title and methods of each figure: those that one can't hold continue in further ones."""
    parts = even_slices(len(methods), -(-len(methods) // most))
    for number, part in enumerate(parts, 1):
        counted = f" (part {number} of {len(parts)})" * (len(parts) > 1)
        yield name + f"--{number}" * (number > 1), title + counted, methods[part]

"""GWDR's prototypes in the plane, each with an area in proportion to its mass."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

COVERED = 0.16  # share of a panel that all its prototypes would cover without overlap
PANEL_INCHES = 5.0


def draw_prototypes(path: Path, title: str) -> Figure:
    """A panel for each number of prototypes in a `prototypes.npz`: mean images, or discs for other data."""
    with np.load(path) as stored:
        sizes = stored["sizes"].tolist()
        columns = min(2, len(sizes))
        rows = -(-len(sizes) // columns)
        figure = Figure(figsize=(PANEL_INCHES * columns, PANEL_INCHES * rows + 0.8), layout="constrained")
        for index, n in enumerate(sizes, start=1):
            axes = figure.add_subplot(rows, columns, index, xticks=[], yticks=[])
            masses = stored[f"masses_{n}"]
            _draw_panel(
                axes, stored[f"positions_{n}"], masses, stored.get(f"images_{n}"), stored.get(f"classes_{n}")
            )
            axes.set_title(f"{n} prototypes" + (f" ({len(masses)} in use)" if len(masses) < n else ""))
        legend = "Area: mass." + (" Colour: majority class." if f"classes_{sizes[0]}" in stored else "")
    figure.suptitle(title, parse_math=False, wrap=False)
    figure.supxlabel(legend, fontsize="medium")
    return figure


def _draw_panel(
    axes: Axes,
    positions: np.ndarray,
    masses: np.ndarray,
    images: np.ndarray | None,
    classes: np.ndarray | None,
) -> None:
    middle = (positions.min(axis=0) + positions.max(axis=0)) / 2
    centres = (positions - middle) / (np.ptp(positions, axis=0).max() or 1)
    radii = np.sqrt(COVERED * masses) / 2
    palette = colormaps["tab10" if classes is None or classes.max() < 10 else "tab20"]
    for k in np.argsort(-masses):  # the small ones on top
        (x, y), radius = centres[k], radii[k]
        colour = palette(0 if classes is None else int(classes[k]) % palette.N)
        if images is None:
            axes.add_patch(Circle((x, y), radius, facecolor=colour, edgecolor="white", alpha=0.75))
            continue
        extent, layer = (x - radius, x + radius, y - radius, y + radius), 1 - masses[k]
        axes.imshow(images[k], cmap="gray", extent=extent, zorder=layer)
        axes.add_patch(
            Rectangle(extent[::2], 2 * radius, 2 * radius, fill=False, edgecolor=colour, zorder=layer)
        )
    reach = 0.52 + radii.max()
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")

"""An embedded set for placement: drawn leaves, with landmarks where their veins meet and end."""

from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from otgm.data.collection import Annotated, Collection
from otgm.datasets.formats.label_file import LabelFile
from otgm.datasets.labels import Labels
from otgm.datasets.raw import Raw
from otgm.datasets.user_table import as_collection

COUNT, SIZE = 15, (240, 160)
NAMES = [
    "base",
    "tip",
    "fork 1",
    "left 1",
    "right 1",
    "fork 2",
    "left 2",
    "right 2",
    "fork 3",
    "left 3",
    "right 3",
]
_FORKS = (0.15, 0.38, 0.6)  # along the midrib
_VEIN_REACH = 0.2
_FINE = 3  # it is drawn this much larger, and shrunk


def leaf(number: int, turn: float = 0.0, scale: int = 1) -> tuple[Image.Image, np.ndarray]:
    """A picture of `scale` times `SIZE`, and its landmarks (11, 2). `turn` is in radians."""
    random = np.random.default_rng(number)
    length, width, bend = random.uniform((125, 0.24, -0.1), (150, 0.32, 0.1))
    centre = complex(*SIZE) / 2 + complex(*random.uniform((-25, -5), (25, 5)))
    heading = np.exp(1j * (turn + random.uniform(-0.2, 0.2)))

    def at(along: np.ndarray | float, across: float) -> np.ndarray:
        """`across` is 0 on the midrib, and ±1 on the edges."""
        share = np.asarray(along, float)
        half_width = width * np.sin(np.pi * share.clip(0, 1) ** 0.8)
        return np.asarray(
            centre
            + heading * length * (share - 0.5 + 1j * (across * half_width + bend * (2 * share - 1) ** 2))
        )

    def drawn(points: np.ndarray) -> list[tuple[float, float]]:
        return [(point.real, point.imag) for point in points * _FINE * scale]

    paper, green = (
        tuple(np.add(base, random.integers(-15, 15, 3))) for base in ((228, 222, 205), (80, 135, 60))
    )
    image = Image.new("RGB", (SIZE[0] * _FINE * scale, SIZE[1] * _FINE * scale), paper)
    pen, along, vein = ImageDraw.Draw(image), np.linspace(0, 1, 60), (190, 210, 130)
    pen.line(drawn(at(np.linspace(-0.1, 0, 5), 0)), (110, 90, 50), 2 * _FINE * scale)
    pen.polygon(drawn(np.r_[at(along, -1), at(along[::-1], 1)]), green)
    pen.line(drawn(at(along, 0)), vein, 2 * _FINE * scale)
    landmarks = [at(0, 0), at(1, 0)]
    for fork in np.add(_FORKS, random.uniform(-0.04, 0.04, 3)):
        ends = [at(fork + _VEIN_REACH, side) for side in (-1, 1)]
        pen.line(drawn(np.array([ends[0], at(fork, 0), ends[1]])), vein, _FINE * scale)
        landmarks += [at(fork, 0), *ends]
    pixels = np.asarray(image.reduce(_FINE))
    grainy = (pixels + random.normal(0, 4, pixels.shape[:2])[..., None]).clip(0, 255).astype(np.uint8)
    return Image.fromarray(grainy), scale * np.array([(each.real, each.imag) for each in landmarks]).round(2)


def labels(raw: Raw) -> Labels:
    objects = []
    for number in range(COUNT):
        keypoints = {name: (x, y) for name, (x, y) in zip(NAMES, leaf(number)[1].tolist(), strict=True)}
        objects.append(Annotated(f"leaf {number}", f"leaf-{number}", "leaf", "", keypoints))
    file = LabelFile(Path("leaves"), Path(), objects, Counter())
    return Labels(file, objects, lambda image: leaf(int(image.removeprefix("leaf-")))[0])


def load(raw: Raw) -> Collection:
    return as_collection(labels(raw))

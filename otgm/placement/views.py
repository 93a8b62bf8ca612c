"""Looking at a part of an image, turned and scaled.

A position is the complex number x + iy, so that a product turns and scales it. NaN is a missing one.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

MOST_CELLS, LEAST_CELLS = 32, 16  # along the side of a square of the view's area
FINEST_CELL = 10  # pixels; a small image has no more to show to more cells


def as_complex(points: np.ndarray) -> np.ndarray:
    return np.asarray(points[..., 0] + 1j * points[..., 1])


def as_pairs(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], -1)


@dataclass(frozen=True)
class View:
    """A grid of square cells, laid over an image."""

    centre: complex  # in pixels
    step: complex  # from a cell to its right neighbour, in pixels
    columns: int
    rows: int

    @classmethod
    def whole(cls, size: tuple[int, int]) -> Self:
        width, height = size
        side = math.sqrt(width * height)
        cell = side / min(max(side / FINEST_CELL, LEAST_CELLS), MOST_CELLS)
        columns, rows = (max(math.ceil(length / cell - 0.25), 3) for length in size)
        return cls(complex(width, height) / 2, cell, columns, rows)

    def to_cells(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels - self.centre) / self.step + complex(self.columns, self.rows) / 2

    def to_pixels(self, cells: np.ndarray) -> np.ndarray:
        return (cells - complex(self.columns, self.rows) / 2) * self.step + self.centre


class Sampler:
    """Cuts patches from one image. It shrinks the image first, as far as a patch is coarser than it."""

    def __init__(self, image: Image.Image) -> None:
        self.image = image
        self._shrunk: dict[int, Tensor] = {}

    def _at_spacing(self, spacing: float) -> Tensor:
        level = max(round(2 * math.log2(spacing)), 0)
        if level not in self._shrunk:
            width, height = (max(round(side / 2 ** (level / 2)), 1) for side in self.image.size)
            pixels = np.array(self.image.resize((width, height), Image.Resampling.BILINEAR))
            self._shrunk[level] = torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255
        return self._shrunk[level]

    def patches(self, centres: np.ndarray, steps: np.ndarray, width: int, height: int) -> Tensor:
        """(n, 3, height, width), from 0 to 1. Beyond the image, its edge is repeated."""
        offsets = torch.complex(
            (torch.arange(width) - (width - 1) / 2).expand(height, width),
            (torch.arange(height) - (height - 1) / 2)[:, None].expand(height, width),
        )
        centre, step = (torch.tensor(each, dtype=torch.cfloat)[:, None, None] for each in (centres, steps))
        grid = torch.view_as_real(centre + step * offsets) * (2 / torch.tensor(self.image.size)) - 1
        source = self._at_spacing(float(np.abs(steps).mean()))
        sampled = functional.grid_sample(
            source, grid.reshape(1, -1, width, 2), padding_mode="border", align_corners=False
        )
        return sampled.reshape(3, len(centres), height, width).transpose(0, 1)

    def view(self, view: View, pixels_a_cell: int) -> Tensor:
        """(1, 3, height, width)."""
        width, height = view.columns * pixels_a_cell, view.rows * pixels_a_cell
        return self.patches(np.array([view.centre]), np.array([view.step / pixels_a_cell]), width, height)

"""Boxes, and the square frame in which every method sees an object."""

import numpy as np
from PIL import Image

from otgm.errors import OtgmError
from otgm.nn.frame import FRAME

Box = tuple[float, float, float, float]  # x_min, y_min, x_max, y_max


def crop_to_frame(image: Image.Image, box: Box | None, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Stretch the part of `box` that lies in the image over the frame, and move the (n, 2) points with it."""
    box = clipped(box, image.size)
    return np.array(image.resize((FRAME, FRAME), Image.Resampling.BICUBIC, box=box)), to_frame(points, box)


def clipped(box: Box | None, size: tuple[int, int]) -> Box:
    """The part of `box` that lies in an image of this size; without a box, the whole image."""
    width, height = size
    x_min, y_min, x_max, y_max = box or (0, 0, width, height)
    x_min, y_min, x_max, y_max = max(x_min, 0), max(y_min, 0), min(x_max, width), min(y_max, height)
    if not (x_min < x_max and y_min < y_max):
        raise OtgmError(f"The box {box} covers no part of its {width}×{height} image.")
    return x_min, y_min, x_max, y_max


def to_frame(points: np.ndarray, box: Box) -> np.ndarray:
    x_min, y_min, x_max, y_max = box
    moved = (np.reshape(points, (-1, 2)) - (x_min, y_min)) * FRAME / (x_max - x_min, y_max - y_min)
    return moved.astype(np.float32)


def from_frame(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(n, 2) points in the frames of their (n, 4) boxes, in the pixels of their images."""
    return boxes[:, :2] + points * (boxes[:, 2:] - boxes[:, :2]) / FRAME


def near_box(point: tuple[float, float], box: Box, margin: float) -> bool:
    """Whether the point lies in the box, once that has grown by `margin` of its size on every side."""
    x_min, y_min, x_max, y_max = box
    across, down = margin * (x_max - x_min), margin * (y_max - y_min)
    return x_min - across <= point[0] <= x_max + across and y_min - down <= point[1] <= y_max + down

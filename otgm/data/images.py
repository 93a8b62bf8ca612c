"""Pictures, and the square frame in which every method sees them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from otgm.errors import OtgmError
from otgm.nn.frame import FRAME

Box = tuple[float, float, float, float]  # x_min, y_min, x_max, y_max


def open_rgb(path: Path, upright: bool = True) -> Image.Image:
    """Read a picture. `upright` applies its EXIF orientation, as viewers and labelling tools do."""
    try:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored) if upright else stored
            if image.mode.startswith("I;16"):  # `convert` would clip these to white
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return image.convert("RGB")
    except FileNotFoundError:
        raise OtgmError(f"The image {path} does not exist.") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise OtgmError(f"The image {path} cannot be read ({error}). Replace the file.") from None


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


def near_box(point: tuple[float, float], box: Box, margin: float) -> bool:
    """Whether the point lies in the box, once that has grown by `margin` of its size on every side."""
    return all(
        low - margin * (high - low) <= value <= high + margin * (high - low)
        for value, low, high in zip(point, box[:2], box[2:], strict=True)
    )

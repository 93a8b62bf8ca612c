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
    x_min, y_min, x_max, y_max = box or (0, 0, *image.size)
    x_min, y_min, x_max, y_max = (
        max(x_min, 0),
        max(y_min, 0),
        min(x_max, image.width),
        min(y_max, image.height),
    )
    if not (x_min < x_max and y_min < y_max):
        raise OtgmError(f"The box {box} covers no part of its {image.width}×{image.height} image.")
    crop = image.resize((FRAME, FRAME), Image.Resampling.BICUBIC, box=(x_min, y_min, x_max, y_max))
    moved = (np.reshape(points, (-1, 2)) - (x_min, y_min)) * FRAME / (x_max - x_min, y_max - y_min)
    return np.array(crop), moved.astype(np.float32)

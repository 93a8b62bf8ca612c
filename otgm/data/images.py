"""Pictures, and the square frame in which every method sees them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageStat

from otgm.errors import OtgmError
from otgm.nn.frame import FRAME

Box = tuple[float, float, float, float]  # x_min, y_min, x_max, y_max
Picture = str | Path | Image.Image

_LIGHT = 192  # a drawing that is lighter than this would vanish on white
_DEEP = r";16[BLN]|'RGB', 65535"  # how Pillow's decoders name 16-bit colours


def open_rgb(picture: Picture, upright: bool = True) -> Image.Image:
    """The one way in for a file or a PIL image: 8-bit RGB, with its contrast, and nothing transparent.

    `upright` applies its EXIF orientation, as viewers and labelling tools do.
    """
    with _opened(picture) as stored:
        # Pillow keeps only the upper 8 bits of 16-bit colours, and says so only before it decodes them.
        cut = stored.mode.startswith("RGB") and re.search(_DEEP, str(getattr(stored, "tile", "")))
        kind = _misread_type(stored)
        image = ImageOps.exif_transpose(stored) if upright else stored
        if kind or image.mode.startswith(("I", "F")):
            values = np.asarray(image)
            return Image.fromarray(_eight_bits(values.view(kind or values.dtype))).convert("RGB")
        if cut:
            image = _with_contrast(image)
        return _on_a_ground(image.convert("RGBA")) if image.has_transparency_data else image.convert("RGB")


def sizes_of(path: Path) -> tuple[tuple[int, int], tuple[int, int]]:
    """The size of the upright picture, and of its pixels as they are stored. Most files are not decoded."""
    with _opened(path) as stored:
        turned = stored.getexif().get(ExifTags.Base.Orientation, 1) != 1
        return (ImageOps.exif_transpose(stored) if turned else stored).size, stored.size


@contextmanager
def _opened(picture: Picture) -> Iterator[Image.Image]:
    if not isinstance(picture, str | PathLike | Image.Image):
        raise OtgmError(f"An image must be a path or a PIL image, not {type(picture).__name__}.")
    given = isinstance(picture, Image.Image)
    name = getattr(picture, "filename", "") or "that was passed" if given else picture
    try:
        with nullcontext(picture) if isinstance(picture, Image.Image) else Image.open(picture) as image:
            yield image
    except FileNotFoundError:
        raise OtgmError(f"The image {name} does not exist.") from None
    except (AssertionError, OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        reason = str(error) or "its file was closed"
        raise OtgmError(
            f"The image {name} cannot be read ({reason}). Replace it, with a PNG or JPEG."
        ) from None


def _misread_type(image: Image.Image) -> str | None:
    """The true type of a TIFF's numbers, where Pillow reads them with the wrong sign."""
    tags, tag = getattr(image, "tag_v2", {}), ExifTags.Base
    bits, signed = tags.get(tag.BitsPerSample, (8,))[0], tags.get(tag.SampleFormat, (1,))[0] == 2
    if bits > 8 and len(image.getbands()) > 1 and tags.get(tag.PlanarConfiguration) == 2:
        raise ValueError("its 16-bit colours are stored as separate planes")
    return {("L", 8, True): "i1", ("I", 32, False): "u4"}.get((image.mode, bits, signed))


def _eight_bits(values: np.ndarray) -> np.ndarray:
    """Stretch the range in use over 0 to 255, since a camera seldom fills its file's bits."""
    if not len(finite := values[np.isfinite(values)].astype(float)):
        raise ValueError("no pixel of it is a number")
    low, high = np.percentile(finite, [0.1, 99.9])  # a few hot pixels must not darken the rest
    if low == high:
        low, high = finite.min(), finite.max()
    inner = finite[(finite.min() < finite) & (finite < finite.max())]
    if len(inner) and 0 < np.ptp(inner) < (high - low) / 32:  # nor must a fill for "no data", such as -9999
        low, high = inner.min(), inner.max()
    if (values.dtype.kind, values.itemsize) == (
        "u",
        2,
    ) and not 0 < high - low < 2**14:  # 16 bits, in good use
        return (values >> 8).astype(np.uint8)
    shares = np.nan_to_num((values.astype(float) - low) / (high - low or 1))
    return (255 * shares.clip(0, 1)).round().astype(np.uint8)


def _with_contrast(image: Image.Image) -> Image.Image:
    pixels = np.array(image)
    if pixels[..., :3].max() < 8:
        raise ValueError("its colours use too few of their 16 bits; save it with 8 bits a colour")
    pixels[..., :3] = _eight_bits(pixels[..., :3].astype(np.uint16) << 8)
    return Image.fromarray(pixels)


def _on_a_ground(image: Image.Image) -> Image.Image:
    """What a viewer shows: the picture on white, or on black if it is nearly white itself."""
    opacity = image.getchannel("A")
    if not opacity.getbbox():
        raise ValueError("it is wholly transparent")
    light = ImageStat.Stat(image.convert("L"), opacity).mean[0] > _LIGHT
    return Image.alpha_composite(Image.new("RGBA", image.size, "black" if light else "white"), image).convert(
        "RGB"
    )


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

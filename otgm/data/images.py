"""Opening pictures, whatever their depth, transparency and orientation."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageStat

from otgm.errors import OtgmError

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
    sixteen_bits = values.dtype.kind == "u" and values.itemsize == 2
    if sixteen_bits and not 0 < high - low < 2**14:  # they are in good use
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

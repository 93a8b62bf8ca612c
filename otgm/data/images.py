"""Opening pictures, whatever their depth, transparency and orientation.

Pillow decodes them, except for TIFF: it garbles several of that format's layouts, which tifffile reads.
"""

import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageStat, PngImagePlugin
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from otgm.errors import OtgmError

Picture = str | Path | Image.Image
SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm", ".jp2")

# Editors keep megabytes of history in one chunk. Pillow's limit for all chunks together stays.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)

_LIGHT = 192  # a drawing that is lighter than this would vanish on white
_DEEP = r";16[BLN]|'RGB', 65535"  # how Pillow's decoders name 16-bit colours
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_COLOUR_SAMPLES = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_TURNS = {  # what sets a picture upright, by its orientation tag
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_ON_ITS_SIDE = (5, 6, 7, 8)
_UNREADABLE = (
    *(AssertionError, OSError, SyntaxError, ValueError, Image.DecompressionBombError),
    *(RuntimeError, LookupError, TypeError, struct.error),  # a damaged TIFF, from its codecs and its tags
)


def open_rgb(picture: Picture, upright: bool = True) -> Image.Image:
    """The one way in for a file or a PIL image: 8-bit RGB, with its contrast, and nothing transparent.

    `upright` applies its orientation tag, as viewers and labelling tools do.
    """
    with _opened(picture) as stored:
        image = _from_tiff(stored) if isinstance(stored, TiffPage) else _from_pillow(stored)
        image = _on_a_ground(image.convert("RGBA")) if image.has_transparency_data else image.convert("RGB")
        orientation = _orientation(stored)
    image.info = {}  # or the tag would turn it once more
    if upright and orientation in _TURNS:
        return image.transpose(_TURNS[orientation])
    return image


def sizes_of(path: Path) -> tuple[tuple[int, int], tuple[int, int]]:
    """The size of the upright picture, and of its pixels as they are stored. Most files are not decoded."""
    with _opened(path) as stored:
        if isinstance(stored, TiffImageFile):
            stored.load()  # which also turns it
        width, height = (
            (stored.imagewidth, stored.imagelength) if isinstance(stored, TiffPage) else stored.size
        )
        upright = (height, width) if _orientation(stored) in _ON_ITS_SIDE else (width, height)
    return upright, (width, height)


@contextmanager
def _opened(picture: Picture) -> Iterator[Image.Image | TiffPage]:
    if isinstance(picture, Image.Image):
        name = getattr(picture, "filename", "") or "that was passed"
    elif isinstance(picture, str | PathLike):
        name = str(picture)
    else:
        raise OtgmError(f"An image must be a path or a PIL image, not {type(picture).__name__}.")
    try:
        with ExitStack() as stack, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # about tags that we never use
            yield _undecoded(picture, stack)
    except FileNotFoundError:
        raise OtgmError(f"The image {name} does not exist.") from None
    except _UNREADABLE as error:
        reason = str(error) or "its file was closed"
        raise OtgmError(
            f"The image {name} cannot be read ({reason}). Replace it, with a PNG or JPEG."
        ) from None


def _undecoded(picture: Picture, stack: ExitStack) -> Image.Image | TiffPage:
    if isinstance(picture, TiffImageFile) and picture.tile and picture.fp:  # Pillow has not decoded it yet
        return _tiff_page(picture.fp, stack, picture.tell()) or picture
    if isinstance(picture, Image.Image):
        return picture
    stream = stack.enter_context(Path(picture).open("rb"))  # noqa: SIM115
    page = _tiff_page(stream, stack) if stream.read(4) in _TIFF_STARTS else None
    return page or stack.enter_context(Image.open(picture))


def _tiff_page(stream: IO[bytes], stack: ExitStack, number: int = 0) -> TiffPage | None:
    """That page, or the next that is no thumbnail. None if it is Lab or YCbCr, which Pillow converts."""
    stream.seek(0)
    tiff = stack.enter_context(TiffFile(stream))
    if not tiff.pages:
        raise ValueError("the file is cut short")
    pages = (tiff.pages[index].aspage() for index in range(number, len(tiff.pages)))
    page = next((page for page in pages if not page.is_reduced), tiff.pages[number].aspage())
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    if page.compression != COMPRESSION.NONE and max(ends, default=0) > tiff.filehandle.size:
        raise ValueError("the file is cut short")  # some codecs would fill the rest with grey
    if Image.MAX_IMAGE_PIXELS and page.imagewidth * page.imagelength > 2 * Image.MAX_IMAGE_PIXELS:
        raise ValueError(f"it has over {2 * Image.MAX_IMAGE_PIXELS:,} pixels")
    return page if page.photometric in _COLOUR_SAMPLES else None


def _orientation(stored: Image.Image | TiffPage) -> object:
    """Only this tag is read, so that no other can be in the way. Viewers ignore EXIF that is damaged."""
    if isinstance(stored, TiffPage):
        return stored.tags.valueof(ExifTags.Base.Orientation)
    try:
        return stored.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):
        return None


def _from_pillow(image: Image.Image) -> Image.Image:
    # Pillow keeps only the upper 8 bits of 16-bit colours, and says so only before it decodes them.
    cut = image.mode.startswith("RGB") and re.search(_DEEP, str(getattr(image, "tile", "")))
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(_eight_bits(np.asarray(image)))
    if not cut:
        return image
    pixels = np.array(image)
    if pixels[..., :3].max() < 8:
        raise ValueError("its colours use too few of their 16 bits; save it with 8 bits a colour")
    pixels[..., :3] = _eight_bits(pixels[..., :3].astype(np.uint16) << 8)
    return Image.fromarray(pixels)


def _from_tiff(page: TiffPage) -> Image.Image:
    """The first slice of the page, in 8-bit RGB or RGBA."""
    samples = page.asarray().reshape(page.shaped)[:, 0]  # planes, rows, columns, samples in a pixel
    samples = np.moveaxis(samples, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    if samples.dtype.kind == "c":
        raise ValueError("its pixels are complex numbers")
    count = _COLOUR_SAMPLES[PHOTOMETRIC(page.photometric)]
    image = _tiff_colours(samples[..., :count], page)
    extras = page.extrasamples
    if count == 3 and samples.shape[2] == 4 and not extras:
        extras = (EXTRASAMPLE.UNASSALPHA,)
    for place, kind in enumerate(extras, count):
        if kind != EXTRASAMPLE.UNSPECIFIED:
            opacity = Image.fromarray(_scaled(samples[..., place], page))
            mode = "RGBa" if kind == EXTRASAMPLE.ASSOCALPHA else "RGBA"
            return Image.merge(mode, [*image.split(), opacity]).convert("RGBA")
    return image


def _tiff_colours(samples: np.ndarray, page: TiffPage) -> Image.Image:
    if page.photometric == PHOTOMETRIC.PALETTE:
        if page.colormap is None:
            raise ValueError("it lacks its palette")
        step = 256 if page.colormap.max() > 255 else 1  # the standard asks for 16 bits; some programs write 8
        palette = (page.colormap.T // step).astype(np.uint8)
        return Image.fromarray(palette[samples[..., 0].astype(np.uint16)])
    if page.photometric == PHOTOMETRIC.SEPARATED:
        size = page.imagewidth, page.imagelength
        return Image.frombytes("CMYK", size, _scaled(samples, page).tobytes()).convert("RGB")
    pixels = _scaled(samples, page) if samples.dtype in (bool, np.uint8) else _eight_bits(samples)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = 255 - pixels
    return Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).convert("RGB")


def _scaled(samples: np.ndarray, page: TiffPage) -> np.ndarray:
    """Samples on a fixed scale, such as opacity or 4-bit grey, from 0 to 255."""
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 8  # 5-6-5 colours come scaled
    if samples.dtype == np.uint8 and bits == 8:
        return samples
    full = 1 if samples.dtype.kind == "f" else 2**bits - 1
    return (255 * np.nan_to_num(samples / full).clip(0, 1)).round().astype(np.uint8)


def _eight_bits(values: np.ndarray) -> np.ndarray:
    """Stretch the range in use over 0 to 255, since a camera seldom fills its file's bits."""
    finite = values[np.isfinite(values)].astype(float)
    if not len(finite):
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


def _on_a_ground(image: Image.Image) -> Image.Image:
    """What a viewer shows: the picture on white, or on black if it is nearly white itself."""
    opacity = image.getchannel("A")
    if not opacity.getbbox():
        raise ValueError("it is wholly transparent")
    light = ImageStat.Stat(image.convert("L"), opacity).mean[0] > _LIGHT
    return Image.alpha_composite(Image.new("RGBA", image.size, "black" if light else "white"), image).convert(
        "RGB"
    )

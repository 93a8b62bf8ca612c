"""Opening the pictures and annotation files of a published set."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from otgm.data.images import open_rgb
from otgm.errors import OtgmError


def pictures_in(folder: Path) -> Callable[[str], Image.Image]:
    """The published sets were annotated on the stored pixels, whatever their EXIF orientation."""
    return lambda image: open_rgb(folder / image, upright=False)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any failure to parse an annotation file into one message that names it."""
    try:
        yield
    except OtgmError:
        raise
    except FileNotFoundError:
        raise OtgmError(f"{path} is missing. Restore it from the data set's archive.") from None
    except Exception as error:  # each parser has exceptions of its own
        raise OtgmError(
            f"{path} is damaged ({type(error).__name__}: {error}). Restore it from the data set's archive."
        ) from None

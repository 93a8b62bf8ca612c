"""What a reader of annotation files returns."""

import posixpath
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from otgm.data.collection import Annotated
from otgm.data.cropping import Box
from otgm.errors import OtgmError
from otgm.escaping import from_csv_text

MAX_OBJECTS = 300_000  # twice the labelled people of COCO
ONE_CLASS = "object"  # the class of every object in a file that names none
AROUND_POINTS: Box = (0, 0, 0, 0)  # a box without area asks for one around the object's keypoints
BLANK = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")  # cells without a value, in lower case
UNSEEN = ("0", "0.0", "0,0", "false", "no")  # flags that leave a keypoint out, in lower case
NO_POSITION = "keypoints without a position"
UNLABELLED = "keypoints flagged as unlabelled"


@dataclass
class LabelFile:
    """Objects as the file gives them, each named by its place there. `split` is empty if it has none."""

    path: Path
    root: Path  # the folder at which the objects' image paths start
    objects: list[Annotated]
    dropped: Counter[str]
    notes: list[str] = field(default_factory=list)
    stated_sizes: dict[str, tuple[int, int]] = field(default_factory=dict)  # width and height, by image
    videos: dict[str, str] = field(default_factory=dict)  # by image, where the file names them
    place: Callable[[Annotated, str], str] = lambda item, _: item.name  # where a keypoint stands
    names: list[str] = field(default_factory=list)  # of the keypoints, where the format lists them
    y_from_bottom: bool = False
    y_unstated: bool = False  # the format leaves open where y starts
    specimens: dict[str, dict[str, str]] = field(default_factory=dict)  # TPS's ID and SCALE, by image
    sources: list[Path] = field(default_factory=list)  # the files that were read, if `path` is a folder


def require_within_limit(objects: int, path: Path) -> None:
    if objects > MAX_OBJECTS:
        raise OtgmError(f"{path} has over {MAX_OBJECTS:,} objects, the limit. Use a part of it.")


def image_path(written: str) -> str:
    """One spelling for a path, whichever system wrote it."""
    return posixpath.normpath(from_csv_text(written).replace("\\", "/"))


def numbered_names(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def with_boxes_if_shared(objects: list[Annotated]) -> list[Annotated]:
    """Without a box, several objects of an image would all get the same crop."""
    images = [item.image for item in objects if item.keypoints]
    if len(set(images)) == len(images):
        return objects
    return [replace(item, box=item.box or AROUND_POINTS) for item in objects]

"""The labelled images that a placer learns from, out of annotation files or arrays."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from otgm.data.images import Picture, open_rgb
from otgm.data.user_csv import name_key
from otgm.datasets.formats.label_file import numbered_names
from otgm.datasets.labels import Labels, read_labels
from otgm.errors import OtgmError
from otgm.nn.frame import MAX_KEYPOINTS


@dataclass
class References:
    names: list[str]  # of the keypoints
    images: list[str]
    pictures: list[Callable[[], Image.Image]]
    points: np.ndarray  # (images, keypoints, 2); NaN without a label
    category: str = "object"
    notes: list[str] = field(default_factory=list)
    specimens: dict[Path, dict[str, str]] = field(default_factory=dict)  # TPS's ID and SCALE
    has_wide_table: bool = False
    files: list[Path] = field(default_factory=list)  # that the labels were read from

    def __post_init__(self) -> None:
        labelled = np.isfinite(self.points).all(-1)
        self.points = np.where(labelled[..., None], self.points, np.nan)
        if not labelled.any(1).all():
            raise OtgmError(f"The labelled image {self.images[labelled.any(1).argmin()]} has no keypoint.")
        if len(self.names) > MAX_KEYPOINTS:
            raise OtgmError(
                f"The labels have {len(self.names):,} keypoints, and the limit is {MAX_KEYPOINTS}."
            )
        unseen = [name for name, own in zip(self.names, labelled.T, strict=True) if not own.any()]
        if unseen:
            self.notes.append(f"No image has a label for {', '.join(unseen)}, which can't be placed.")

    @classmethod
    def of_arrays(cls, images: Sequence[Picture], points: ArrayLike, names: Sequence[str] | None) -> Self:
        positions = np.asarray(points, float)
        if positions.ndim != 3 or positions.shape[::2] != (len(images), 2) or not positions.size:
            raise OtgmError(
                f"The points must have the shape ({len(images)} images, keypoints, 2), not {positions.shape}."
            )
        listed = numbered_names(positions.shape[1]) if names is None else list(map(str, names))
        if not len(set(listed)) == len(listed) == positions.shape[1]:
            raise OtgmError(f"Give {positions.shape[1]} different names, one for each keypoint.")
        titles = [name_of(image, number) for number, image in enumerate(images)]
        return cls(listed, titles, [partial(open_rgb, image) for image in images], positions)

    @classmethod
    def of_files(cls, paths: Sequence[Path], origin: str, image_folders: Sequence[Path]) -> Self:
        """An image that several files have takes the labels of the last."""
        if origin not in ("top", "bottom"):
            raise OtgmError(f"The origin is {origin!r}, and must be top or bottom.")
        files = [read_labels(path, origin, image_folders=image_folders) for path in paths]
        spelling: dict[str, str] = {}
        keypoints: dict[Path, dict[str, tuple[float, float]]] = {}
        pictures: dict[Path, Callable[[], Image.Image]] = {}
        specimens: dict[Path, dict[str, str]] = {}
        notes = []
        for labels in files:
            _require_one_object_an_image(labels)
            if spelling and spelling.keys().isdisjoint(map(name_key, labels.names)):
                raise OtgmError(f"{labels.file.path} shares no keypoint's name with {paths[0]}.")
            for name in labels.names:
                spelling.setdefault(name_key(name), name)
            for item in labels.objects:
                path = (labels.file.root / item.image).resolve()
                keypoints[path] = {name_key(name): point for name, point in item.keypoints.items()}
                pictures[path] = partial(labels.picture, item.image)
            specimens |= {
                (labels.file.root / image).resolve(): keys for image, keys in labels.file.specimens.items()
            }
            notes += _notes(labels)
        points = np.array(
            [[own.get(key, (np.nan, np.nan)) for key in spelling] for own in keypoints.values()]
        )
        return cls(
            list(spelling.values()),
            list(map(str, keypoints)),
            list(pictures.values()),
            points,
            files[0].objects[0].category,
            notes,
            specimens,
            any(labels.file.y_unstated for labels in files),
            [path.resolve() for labels in files for path in labels.file.sources or [labels.file.path]],
        )


def name_of(image: Picture, number: int) -> str:
    if isinstance(image, Image.Image):
        return getattr(image, "filename", "") or f"#{number}"
    return str(image)


def _require_one_object_an_image(labels: Labels) -> None:
    path = labels.file.path
    if not labels.objects:
        raise OtgmError(f"{path} has no labelled keypoint.")
    ((image, count),) = Counter(item.image for item in labels.objects).most_common(1)
    if count > 1:
        raise OtgmError(
            f"{path} has {count} objects in {image}, and keypoints are placed on one object an image. "
            "Crop the images to single objects."
        )
    by_class: dict[str, set[str]] = {}
    for item in labels.objects:
        by_class.setdefault(item.category, set()).update(item.keypoints)
    (first, names), *others = by_class.items()
    for other, own in others:
        if names.isdisjoint(own):
            raise OtgmError(
                f"{path} has the classes {first} and {other}, with other keypoints each. Give one at a time."
            )


def _notes(labels: Labels) -> list[str]:
    """Without those on classes and pairs, which concern matching."""
    notes = [note for note in labels.file.notes if "one class" not in note and "no pair" not in note]
    dropped = [f"{why}: {count:,}" for why, count in labels.file.dropped.items() if count]
    return notes + ([f"Not used from {labels.file.path.name}: {'; '.join(dropped)}."] if dropped else [])

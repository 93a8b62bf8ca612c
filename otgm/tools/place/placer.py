"""`otgm.Placer`."""

import hashlib
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from PIL import Image
from tqdm import tqdm

from otgm.config.names import BACKBONE_TITLES, known
from otgm.data.images import SUFFIXES, Picture, open_rgb
from otgm.data.landmarks import LazyImages, evenly
from otgm.errors import OtgmError
from otgm.nn.revisions import with_commit
from otgm.placement import Setup
from otgm.placement.otgm_place import Options, OtgmPlace
from otgm.placement.scoring import pck_radius
from otgm.placement.views import as_complex
from otgm.tools.model_files import reading_model, require_same_weights, weights_entry, write_model
from otgm.tools.place import stored
from otgm.tools.place.references import References, name_of

MOST_REFERENCES = 100
LEAST_SIDE, MOST_ELONGATED = 16, 50  # of an image: pixels, and its longer side over its shorter
COLUMNS = ["image", "keypoint", "x", "y", "confidence"]


class Placed(NamedTuple):
    image: str
    size: tuple[int, int]
    points: np.ndarray  # (keypoints, 2); NaN where there is none
    confidence: np.ndarray
    is_labelled: bool  # the points are the user's own


class Skipped(NamedTuple):
    image: str
    reason: str


def images_in(paths: Iterable[Picture]) -> list[Picture]:
    """A folder stands for the images in and below it, in the order in which people count them."""

    def counting(path: Path) -> list[Any]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path).casefold())]

    images: list[Picture] = []
    for path in paths:
        if isinstance(path, Image.Image) or not Path(path).is_dir():
            images.append(path)
            continue
        found = []
        for file in Path(path).rglob("*"):
            parts = file.relative_to(path).parts
            # DeepLabCut keeps copies with the labels drawn on them in <video>_labeled.
            is_copy = (
                file.parent.parent.name == "labeled-data"
                and len(parts) > 1
                and parts[-2].endswith("_labeled")
            )
            is_hidden = any(part.startswith(".") for part in parts)
            if file.suffix.lower() in SUFFIXES and not (is_copy or is_hidden or file.is_dir()):
                found.append(file)
        if not found:
            raise OtgmError(f"The folder {path} holds no image ({', '.join(SUFFIXES)}).")
        images += sorted(found, key=counting)
    return images


def _fingerprint(image: Image.Image) -> str:
    return hashlib.sha256(repr(image.size).encode() + image.tobytes()).hexdigest()[:24]


def _usable(image: Image.Image, name: str) -> Image.Image:
    if min(image.size) < LEAST_SIDE or max(image.size) > MOST_ELONGATED * min(image.size):
        raise OtgmError(
            f"The image {name} has {image.width}×{image.height} pixels, which is too small or too thin."
        )
    return image


def _progress(total: int, what: str, unit: str, shown: bool) -> tqdm:
    return tqdm(total=total, desc=what, unit=unit, disable=not shown, mininterval=2, leave=False)


class Placer:
    """Learns keypoints from a few labelled images, and places them on others.

    Positions are (x, y) in an image's own pixels, from its top left corner, as a viewer shows it.
    `backbone` is a DINOv2, and `weights` a folder to read it from in place of the model hub.
    """

    def __init__(
        self,
        backbone: str = "dinov2-small",
        weights: str | PathLike[str] | None = None,
        seed: int = 0,
        progress: bool = True,
    ) -> None:
        name = with_commit(backbone) if "/" in backbone else known("backbone", backbone, BACKBONE_TITLES)
        self._method = OtgmPlace(Options(), Setup(seed, name, Path(weights) if weights else None))
        self._progress = progress
        self.names: list[str] = []  # of the keypoints
        self.category, self.scale = "object", ""  # for COCO, and TPS's SCALE if all references have the same
        self._labelled: dict[str, np.ndarray] = {}  # the references' points, by their images' fingerprints
        self._errors = np.empty((0, 0, 2))  # each left-out keypoint's error, and its PCK radius
        self._known = np.empty(0, bool)  # which keypoints any reference has

    def fit(
        self,
        labels: str | PathLike[str] | Sequence[Any] | References,
        points: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
        origin: str = "top",
    ) -> Self:
        """Learn from one or several annotation files, or from images and their `points`.

        `points` is (images, keypoints, 2), with NaN for a keypoint that is hidden, and `names` names the
        keypoints. `origin` is where y starts in a wide table: "top" or "bottom".
        """
        if isinstance(labels, References):
            references = labels
        else:
            given: Sequence[Any] = (
                [labels] if isinstance(labels, str | PathLike | Image.Image) else list(labels)
            )
            if points is not None:
                references = References.of_arrays(given, points, names)
            elif given and all(isinstance(each, str | PathLike) for each in given):
                references = References.of_files(list(map(Path, given)), origin, ())
            else:
                raise OtgmError("Give an annotation file, or images together with their points.")
            for note in references.notes:
                warnings.warn(note, stacklevel=2)
        self._learn(references)
        return self

    def _learn(self, references: References) -> None:
        labelled = {}
        for name, picture, own in zip(references.images, references.pictures, references.points, strict=True):
            labelled[_fingerprint(_usable(picture(), name))] = own
        used = evenly(range(len(references.images)), MOST_REFERENCES)
        is_known = np.isfinite(references.points[used, :, 0]).any(0)
        points = references.points[used][:, is_known]
        with _progress(2 * len(used), "Learning", "step", self._progress) as bar:
            self._method.tick = bar.update
            self._method.fit(LazyImages(used, lambda number: references.pictures[number]()), points)
        self._errors = np.full((len(self._method.left_out), len(is_known), 2), np.nan)
        for errors, (found, _), own in zip(self._errors, self._method.left_out, points, strict=False):
            errors[is_known, 0] = np.linalg.norm(found - own, axis=1)
            errors[:, 1] = pck_radius(as_complex(own))
        scales = {references.specimens.get(Path(image), {}).get("SCALE", "") for image in references.images}
        self.scale = scales.pop() if len(scales) == 1 else ""
        self.names, self.category = references.names, references.category
        self._labelled, self._known = labelled, is_known

    @property
    def expected_error(self) -> pd.DataFrame:
        """For each keypoint, over references that were placed without their own labels: the `mean` and
        `median` error in pixels, the percentage `within` the PCK radius, and their `count`."""
        self._require_fitted()
        errors, radius = (pd.DataFrame(self._errors[..., axis], columns=self.names) for axis in (0, 1))
        within = 100 * (errors <= radius).sum() / errors.count()
        table = {"mean": errors.mean(), "median": errors.median(), "within": within, "count": errors.count()}
        return pd.DataFrame(table).rename_axis("keypoint")

    def _require_fitted(self) -> None:
        if not self.names:
            raise OtgmError("This Placer has learned nothing yet. Call fit, or use Placer.load.")

    def each(self, images: Sequence[Picture]) -> Iterator[Placed | Skipped]:
        """One image at a time, so that only one is in memory."""
        self._require_fitted()
        with _progress(len(images), "Placing", "image", self._progress and len(images) > 1) as bar:
            for number, picture in enumerate(images):
                name = name_of(picture, number)
                try:
                    image = _usable(open_rgb(picture), name)
                except OtgmError as error:
                    yield Skipped(name, str(error))
                else:
                    yield self._placed(name, image)
                bar.update()

    def _placed(self, name: str, image: Image.Image) -> Placed:
        own = self._labelled.get(_fingerprint(image))
        if own is not None:
            return Placed(name, image.size, own, np.where(np.isnan(own[:, 0]), np.nan, 1), True)
        points, confidence = np.full((len(self.names), 2), np.nan), np.full(len(self.names), np.nan)
        points[self._known], confidence[self._known] = self._method.predict(image)
        return Placed(name, image.size, points.round(2), confidence.clip(max=0.9999).round(4), False)

    def predict(self, images: Picture | Iterable[Picture]) -> pd.DataFrame:
        """A row for each image and keypoint: `image`, `keypoint`, `x`, `y` and `confidence`.

        An image is a path or a PIL image, and a folder stands for all its images. One that can't be read is
        skipped with a warning, unless none can. A labelled one keeps its labels, with a confidence of 1.
        """
        given = images_in([images] if isinstance(images, str | PathLike | Image.Image) else images)
        results = list(self.each(given))
        skipped = [each for each in results if isinstance(each, Skipped)]
        if skipped and len(skipped) == len(results):
            raise OtgmError(skipped[0].reason)
        for each in skipped:
            warnings.warn(each.reason, stacklevel=2)
        return as_table([each for each in results if isinstance(each, Placed)], self.names)

    def save(self, path: str | PathLike[str]) -> None:
        """One safetensors file. It names the backbone, and holds the labels, but no image."""
        self._require_fitted()
        setup = self._method.setup
        content = {
            "backbone": setup.backbone,
            "weights": weights_entry(setup.weights),
            "names": self.names,
            "category": self.category,
            "scale": self.scale,
            "labelled": list(self._labelled),
        }
        arrays = {
            "labels": np.array([*self._labelled.values()]),
            "errors": self._errors,
            "known": self._known,
        }
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        write_model(Path(path), "placer", content, stored.as_tensors(self._method) | tensors)

    @classmethod
    def load(
        cls, path: str | PathLike[str], weights: str | PathLike[str] | None = None, progress: bool = True
    ) -> Self:
        with reading_model(Path(path), "placer") as (content, tensors):
            require_same_weights(content["weights"], Path(weights) if weights else None, Path(path))
            placer = cls(content["backbone"], weights, progress=progress)
            stored.restore(placer._method, tensors)
            placer.names, placer.category, placer.scale = (
                content[key] for key in ("names", "category", "scale")
            )
            placer._labelled = dict(zip(content["labelled"], tensors["labels"].numpy(), strict=True))
            placer._errors, placer._known = tensors["errors"].numpy(), tensors["known"].numpy()
        return placer


def keypoint_rows(placed: Placed, names: list[str]) -> list[tuple[str, float, float, float]]:
    """The name, x, y and confidence of each keypoint that has a place."""
    keypoints = zip(names, placed.points, placed.confidence, strict=True)
    return [(name, x, y, confidence) for name, (x, y), confidence in keypoints if np.isfinite([x, y]).all()]


def as_table(placed: Sequence[Placed], names: list[str]) -> pd.DataFrame:
    rows = [(each.image, *row) for each in placed for row in keypoint_rows(each, names)]
    return pd.DataFrame(rows, columns=COLUMNS)

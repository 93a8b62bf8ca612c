"""Labels against where `otgm-place` puts their keypoints, when it has not seen their object."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from PIL import Image
from tqdm import tqdm

from otgm.data.landmarks import LazyImages, evenly
from otgm.data.prepared import BOX_COLUMNS
from otgm.placement import Setup
from otgm.placement.features import remembering
from otgm.placement.otgm_place import Options, OtgmPlace
from otgm.placement.scoring import pck_radius
from otgm.placement.views import as_complex, as_pairs

LEAST_OBJECTS = 8
# References, and the share of their keypoints that must be within the PCK radius. The first is a trial.
TRIALS = ((LEAST_OBJECTS, 0.65), (30, 0.7))
BOX_MARGIN = 0.15
SUSPECT = 5.0  # usual errors, at which a label is as likely wrong as right
SWAP = 3.0  # usual errors, within which a label lies on another keypoint

Picture = Callable[[str], Image.Image]


def _windows(objects: pd.DataFrame) -> np.ndarray:
    """(objects, 4), in whole pixels. An object that shares its image is cut out; the others' are NaN."""
    boxes = objects[list(BOX_COLUMNS)].to_numpy(float)
    margin = BOX_MARGIN * (boxes[:, 2:] - boxes[:, :2]).max(1, keepdims=True)
    windows = (boxes + margin * [-1, -1, 1, 1]).round()
    return np.where(objects["shares_image"].to_numpy()[:, None], windows, np.nan)


def _cut(picture: Picture, key: tuple[str, np.ndarray]) -> Image.Image:
    image, window = key
    return picture(image) if np.isnan(window[0]) else picture(image).crop(tuple(window.tolist()))


def _fitted(images: LazyImages, labels: np.ndarray, setup: Setup) -> tuple[OtgmPlace, list[int]] | None:
    """The method and its references, unless it is too inexact on these images to judge a label."""
    used: list[int] = []
    with remembering({}):
        for most, least_share in TRIALS:
            if len(used) < len(images):
                used, method = evenly(range(len(images)), most), OtgmPlace(Options(), setup)
                with tqdm(total=2 * len(used), desc="Learning", leave=False, disable=None) as bar:
                    method.tick = bar.update
                    method.fit(LazyImages(used, images.__getitem__), as_pairs(labels[used]))
            errors = np.abs(as_complex(np.array([points for points, _ in method.left_out])) - labels[used])
            within = errors <= np.array([[pck_radius(own)] for own in labels[used]])
            if within.sum() < least_share * np.isfinite(errors).sum():
                return None
    return method, used


def placements(table: pd.DataFrame, picture: Picture, setup: Setup) -> tuple[np.ndarray, ...] | None:
    """The labels and the placed points as x + iy, and the confidences, each (objects, keypoints)."""
    objects = table.drop_duplicates("object").sort_values("object")
    windows = _windows(objects)
    corners = as_complex(np.nan_to_num(windows[:, :2]))[:, None]
    by_object = table.pivot(index="object", columns="keypoint", values=["x", "y"])
    labels = by_object["x"].to_numpy(float) + 1j * by_object["y"].to_numpy(float)
    images = LazyImages(list(zip(objects["image"], windows, strict=True)), partial(_cut, picture))
    fitted = _fitted(images, labels - corners, setup) if len(images) >= LEAST_OBJECTS else None
    if fitted is None:
        return None
    method, used = fitted
    left_out = dict(zip(used, method.left_out, strict=True))
    answers = [
        left_out.get(number) or method.predict(images[number])
        for number in tqdm(range(len(images)), "Placing", unit="image", leave=False, disable=None)
    ]
    points, confidence = map(np.array, zip(*answers, strict=True))
    return labels, as_complex(points) + corners, confidence


def judged(labels: np.ndarray, placed: np.ndarray, confidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's trust, and the keypoint that it lies on in place of its own, or -1.

    With z the distance from label to placement, over that keypoint's usual one, the odds that the label is
    wrong are 1 / ((5 / z)⁴ + the odds that the placement is). So the placer's own misses don't lead.
    """
    distances = np.abs(labels - placed)
    overall = max(float(np.nanmedian(distances)), 0.25)
    usual = np.sqrt(np.nanmedian(distances, 0).clip(overall / 2) * overall)  # drawn towards all keypoints'
    radius = np.array([[pck_radius(own)] for own in labels])
    is_far = distances**4 / (distances**4 + radius**4)
    against = (SUSPECT * usual / (distances + 1e-6)) ** 4 + is_far * (1 - confidence) / (confidence + 1e-6)
    trust = against / (1 + against)
    to_others = np.abs(labels[:, :, None] - placed[:, None]) / usual
    nearest = np.nan_to_num(to_others, nan=np.inf).argmin(2)
    lies_on_other = (to_others.min(2) < SWAP) & (trust < 0.5) & (nearest != np.arange(labels.shape[1]))
    return trust, np.where(lies_on_other, nearest, -1)


def ranked_by_placement(table: pd.DataFrame, picture: Picture, setup: Setup) -> pd.DataFrame | None:
    """`table` with `trust`, `suggested_x`, `suggested_y` and `expected`, or None if it can't be judged so.

    Its positions are in the images' pixels. Classes with the same keypoints are judged together.
    """
    table = table.assign(shares_image=table.groupby("image")["object"].transform("nunique") > 1)
    kinds = table.groupby("category")["keypoint"].transform(lambda names: repr(sorted(set(names))))
    parts = []
    for _, own in table.groupby(kinds):
        found = placements(own, picture, setup)
        if found is None:
            return None
        trust, other = judged(*found)
        rows, (columns, names) = (
            pd.factorize(own["object"], sort=True)[0],
            pd.factorize(own["keypoint"], sort=True),
        )
        suggested = found[1][rows, columns]
        expected = np.array([*names, ""])[other[rows, columns]]
        parts.append(
            own.assign(
                trust=trust[rows, columns],
                suggested_x=suggested.real,
                suggested_y=suggested.imag,
                expected=expected,
            )
        )
    return pd.concat(parts).sort_values("trust", kind="stable")

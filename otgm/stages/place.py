"""Fit a placement method on each number of references, and write its answers to `placed.npz`."""

from pathlib import Path

import numpy as np
from torch import Tensor

from otgm.data.landmarks import LandmarkSet, stored_images
from otgm.errors import OtgmError
from otgm.methods.method_file import class_and_options
from otgm.placement import PlacementMethod, Setup
from otgm.placement.features import remembering
from otgm.stored_runs.specs import PlaceFacts, PlaceSpec
from otgm.stored_runs.steps import Work

_FEATURES: dict[object, Tensor] = {}  # shared by the methods and seeds of a job


def _checked(answer: object, count: int) -> np.ndarray:
    """(keypoints, 3): x, y and the confidence, which is NaN if the method has none."""
    if not (isinstance(answer, tuple) and len(answer) == 2):
        raise OtgmError("predict must return the points and their confidences, or None in their place.")
    points = np.asarray(answer[0], float)
    confidence = np.full(count, np.nan) if answer[1] is None else np.asarray(answer[1], float)
    if points.shape != (count, 2) or not np.isfinite(points).all() or confidence.shape != (count,):
        raise OtgmError(f"predict must give finite points of shape ({count}, 2), and {count} confidences.")
    return np.column_stack([points, confidence])


def _placed(method: PlacementMethod, data: LandmarkSet, folder: Path, references: list[int]) -> np.ndarray:
    """(test images, keypoints, 3). A keypoint that no reference has is not asked for, and stays NaN."""
    known = np.isfinite(data.points[references, :, 0]).any(0)
    method.fit(stored_images(folder, references), data.points[references][:, known])
    tested = stored_images(folder, range(data.pool, len(data.images)))
    placed = np.full((len(tested), len(known), 3), np.nan)
    placed[:, known] = [_checked(method.predict(image), known.sum()) for image in tested]
    return placed


def run(work: Work[PlaceSpec]) -> PlaceFacts:
    spec, folder = work.spec, work.inputs["landmarks"]
    assert work.context.source
    data = LandmarkSet.load(folder)
    kind, options = class_and_options(work.context.source, PlacementMethod, spec.method_options)
    setup = Setup(spec.seed, spec.backbone, work.context.weights)
    drawn = np.random.default_rng(spec.seed).permutation(data.pool).tolist()
    placed = {}
    with remembering(_FEATURES):
        for count in spec.references:
            if count <= data.pool < len(data.images):
                placed[str(count)] = _placed(kind(options, setup), data, folder, drawn[:count])
    np.savez(work.folder / "placed.npz", allow_pickle=False, **placed)
    return PlaceFacts(uses_backbone=kind.uses_backbone)

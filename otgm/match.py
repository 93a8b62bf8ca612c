"""Match the keypoints of two images of one's own."""

import warnings
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from otgm.data.images import Picture
from otgm.stages.inference import Model
from otgm.stages.trained_runs import find_run

__all__ = ["find_run", "match_images"]


def match_images(
    source: Picture,
    source_points: ArrayLike,
    target: Picture,
    target_points: ArrayLike,
    *,
    run: str | Path | None = None,
    backbone: str = "dinov2-small",
    weights: str | Path | None = None,
) -> np.ndarray:
    """For each source keypoint, the row of its partner in `target_points`, or -1. Points are (x, y) pixels.

    An image is a path or a PIL image. Points refer to it as a viewer shows it, after its EXIF orientation.
    `run` is a training folder (see `find_run`). Without one, untrained features of `backbone` are matched.
    A run of `partial` leaves points without a partner unmatched. `weights` names the backbone's weights
    in place of the model hub.
    """
    model = Model.load(run, backbone, weights)
    for note in model.notes:
        warnings.warn(note, stacklevel=2)
    return model.match(
        model.see(source, source_points, "source"), model.see(target, target_points, "target")
    )[0]

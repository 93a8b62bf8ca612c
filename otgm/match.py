"""Match the keypoints of one's own images."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from otgm.data.images import Picture
from otgm.errors import OtgmError
from otgm.tools.match.model import Model, tracks
from otgm.tools.match.saved import chosen_model
from otgm.tools.match.trained_runs import find_run

__all__ = ["find_run", "match_images", "match_pairs", "track_images"]


def _loaded(
    run: str | Path | None,
    file: str | Path | None,
    backbone: str,
    weights: str | Path | None,
    code: str | Path | None,
) -> Model:
    model = chosen_model(run, file, backbone, weights, code)
    for note in model.notes:
        warnings.warn(note, stacklevel=3)
    return model


def _partners(
    model: Model, source: Picture, source_points: ArrayLike, target: Picture, target_points: ArrayLike
) -> np.ndarray:
    graphs = model.see(source, source_points, "source"), model.see(target, target_points, "target")
    return model.match(*graphs)[0]


def match_images(
    source: Picture,
    source_points: ArrayLike,
    target: Picture,
    target_points: ArrayLike,
    *,
    run: str | Path | None = None,
    model: str | Path | None = None,
    backbone: str = "dinov2-small",
    weights: str | Path | None = None,
    code: str | Path | None = None,
) -> np.ndarray:
    """For each source keypoint, the row of its partner in `target_points`, or -1. Points are (x, y) pixels.

    An image is a path or a PIL image. Points refer to it as a viewer shows it, after its EXIF orientation.
    `run` is a training folder (see `find_run`). `model` is a file of `otgm save`. Without either,
    untrained features of `backbone` are matched.
    A run of `partial` leaves points without a partner unmatched. `weights` names the backbone's weights
    in place of the model hub. `code` names the file of a user's method, if its run is a copy.
    """
    return _partners(
        _loaded(run, model, backbone, weights, code), source, source_points, target, target_points
    )


def match_pairs(
    pairs: Iterable[tuple[Picture, ArrayLike, Picture, ArrayLike]],
    *,
    run: str | Path | None = None,
    model: str | Path | None = None,
    backbone: str = "dinov2-small",
    weights: str | Path | None = None,
    code: str | Path | None = None,
) -> list[np.ndarray]:
    """`match_images` for each (source, source_points, target, target_points), with the model loaded once."""
    loaded = _loaded(run, model, backbone, weights, code)
    return [_partners(loaded, *pair) for pair in pairs]


def track_images(
    images: Sequence[Picture],
    points: Sequence[ArrayLike],
    *,
    run: str | Path | None = None,
    model: str | Path | None = None,
    backbone: str = "dinov2-small",
    weights: str | Path | None = None,
    code: str | Path | None = None,
) -> pd.DataFrame:
    """A row for each point of each image: `image`, `point`, `track` (-1 for none), `name`, `confidence`.

    Points of one track correspond. A run of a method that learns from names also names them.
    """
    if not len(images) == len(points) > 0:
        raise OtgmError(
            f"There are {len(images)} images and {len(points)} sets of points. Give one for each."
        )
    loaded = _loaded(run, model, backbone, weights, code)
    seen = [loaded.see(*own, f"#{number}") for number, own in enumerate(zip(images, points, strict=True))]
    return tracks(loaded, seen)

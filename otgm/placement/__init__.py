"""Placing keypoints on images that have none. A placement method is one file with a `PlacementMethod`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from PIL.Image import Image


@dataclass(frozen=True)
class Setup:
    seed: int = 0
    backbone: str = "dinov2-small"
    weights: Path | None = None  # the backbone's, in place of the model hub


class PlacementMethod:
    """Positions are (x, y) in an image's own pixels, from its top left corner. Images are 8-bit RGB."""

    uses_backbone = False  # if so, tables name it

    def __init__(self, options: Any, setup: Setup) -> None:
        """`options` is an instance of the file's dataclass `Options`, if it has one."""
        self.options, self.setup = options, setup

    def fit(self, images: Sequence["Image"], points: "np.ndarray") -> None:
        """`points` is (images, keypoints, 2), and NaN where a keypoint is not labelled."""
        raise NotImplementedError

    def predict(self, image: "Image") -> tuple["np.ndarray", "np.ndarray | None"]:
        """Every keypoint's place (keypoints, 2), and its confidence (keypoints,) or None."""
        raise NotImplementedError

"""`otgm-place`, our method for placing keypoints. docs/images.md explains its steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from otgm.placement import PlacementMethod, Setup
from otgm.placement.confidence import Calibration
from otgm.placement.features import CellFeatures
from otgm.placement.locator import Found, Locator, fit_locator
from otgm.placement.views import Sampler, as_complex, as_pairs


@dataclass(frozen=True)
class Options:
    structure: bool = True  # False takes each keypoint's highest peak
    second_look: bool = True
    zoom: bool = True


class OtgmPlace(PlacementMethod):
    uses_backbone = True
    locator: Locator
    calibration: Calibration

    def __init__(self, options: Options, setup: Setup) -> None:
        super().__init__(options, setup)
        self.features = CellFeatures(setup.backbone, setup.weights)
        self.tick: Callable[[], object] = lambda: None  # called twice for each reference, for a progress bar
        self.left_out: list[tuple[np.ndarray, np.ndarray]] = []  # each reference, as placed without its fold

    def fit(self, images: Sequence[Image.Image], points: np.ndarray) -> None:
        labels = as_complex(points)
        self.locator, left_out = fit_locator(
            images,
            labels,
            self.features,
            np.random.default_rng(self.setup.seed),
            by_transport=self.options.structure,
            second_look=self.options.second_look,
            zoom=self.options.zoom,
            tick=self.tick,
        )
        self.calibration = Calibration.fit(left_out, labels)
        self.left_out = list(map(self._answer, left_out))

    def predict(self, image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
        sampler = Sampler(image)
        return self._answer(self.locator.locate(sampler, self.features, self.features.of_whole(sampler)))

    def _answer(self, found: Found) -> tuple[np.ndarray, np.ndarray]:
        return as_pairs(found.points), self.calibration.confidence(found)

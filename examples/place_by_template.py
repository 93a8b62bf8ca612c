"""A placement method in one file: each keypoint goes where a patch around its label correlates best.

otgm run --experiments placement --datasets leaves --methods examples/place_by_template.py otgm-place
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from skimage.feature import match_template

from otgm.placement import PlacementMethod


@dataclass(frozen=True)
class Options:
    reach: int = 12  # pixels from a patch's centre to its edge


class Templates(PlacementMethod):
    def fit(self, images: Sequence[Image.Image], points: np.ndarray) -> None:
        reach, count = self.options.reach, points.shape[1]
        self.templates = np.zeros((count, 2 * reach + 1, 2 * reach + 1))
        for image, own in zip(images, points, strict=True):
            grey = image.convert("L")
            for keypoint in np.flatnonzero(np.isfinite(own[:, 0])):
                x, y = own[keypoint].astype(int)
                self.templates[keypoint] += grey.crop((x - reach, y - reach, x + reach + 1, y + reach + 1))

    def predict(self, image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
        grey, points, confidence = np.asarray(image.convert("L"), float), [], []
        for template in self.templates:
            correlation = match_template(grey, template, pad_input=True, mode="edge")
            row, column = np.unravel_index(correlation.argmax(), correlation.shape)
            points.append((column + 0.5, row + 0.5))
            confidence.append(correlation.max())
        return np.array(points), np.array(confidence)

"""Each keypoint at its mean position in the references, as a share of the image's size. It sees no pixel."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from otgm.placement import PlacementMethod


class MeanShape(PlacementMethod):
    def fit(self, images: Sequence[Image.Image], points: np.ndarray) -> None:
        sizes = np.array([image.size for image in images])
        self.shares = np.nanmean(points / sizes[:, None], 0)

    def predict(self, image: Image.Image) -> tuple[np.ndarray, None]:
        return self.shares * image.size, None

"""Each keypoint at the cell whose feature has the highest cosine to its mean feature in the references."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from otgm.placement import PlacementMethod
from otgm.placement.features import CellFeatures
from otgm.placement.probe import peaks_of
from otgm.placement.views import Sampler, View, as_complex, as_pairs

SHARPNESS = 20  # turns cosines into heat, whose centre gives a place between the cells


class Nearest(PlacementMethod):
    uses_backbone = True

    def _unit_features(self, image: Image.Image) -> Tensor:
        """(channels, rows, columns): the same as `otgm-place` sees."""
        features = CellFeatures(self.setup.backbone, self.setup.weights).of_whole(Sampler(image))
        return functional.normalize(features.float(), dim=-1).permute(2, 0, 1)

    def fit(self, images: Sequence[Image.Image], points: np.ndarray) -> None:
        sampled = []
        for image, own in zip(images, as_complex(points), strict=True):
            view = View.whole(image.size)
            shares = np.nan_to_num(as_pairs(view.to_cells(own))) / (view.columns, view.rows)
            grid = torch.tensor(2 * shares - 1, dtype=torch.float32)[None, None]
            features = functional.grid_sample(
                self._unit_features(image)[None], grid, padding_mode="border", align_corners=False
            )
            sampled.append(features[0, :, 0].T * torch.tensor(np.isfinite(own))[:, None])
        self.means = functional.normalize(torch.stack(sampled).sum(0), dim=1)

    def predict(self, image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
        cosines = torch.einsum("kc,cyx->kyx", self.means, self._unit_features(image))
        best = cosines.amax((1, 2), keepdim=True)
        places = peaks_of(torch.exp(SHARPNESS * (cosines - best))).places[:, 0]
        return as_pairs(View.whole(image.size).to_pixels(places)), best.flatten().clamp(0, 1).numpy()

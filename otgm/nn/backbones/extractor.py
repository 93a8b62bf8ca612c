"""What every backbone takes and gives."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from otgm.api import FeatureMaps
from otgm.errors import OtgmError
from otgm.nn.frame import FRAME

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def standardise(crops: np.ndarray) -> Tensor:
    """uint8 (B, 256, 256, 3) crops as the (B, 3, 256, 256) input of a backbone."""
    pixels = (torch.tensor(crops) / 255 - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_DEVIATION)
    return pixels.permute(0, 3, 1, 2)


def whole_cells(resolution: int, stride: int) -> int:
    """The nearest multiple of `stride`.

    A network drops or pads a remainder, and its map would then cover another area than the keypoints' frame.
    """
    cells = (resolution + stride // 2) // stride
    if cells < 2:
        raise OtgmError(
            f"its cells are {stride} pixels wide, so the resolution must be {2 * stride} or more."
        )
    return cells * stride


class Backbone(nn.Module):
    channels: int  # of all levels together
    pooled_channels: int
    resolution: int = FRAME  # the side to which the crops are resized

    def extract(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        """Maps, each (B, channels, side, side), and the (B, pooled_channels) global feature."""
        raise NotImplementedError

    def forward(self, pixels: Tensor) -> FeatureMaps:
        if self.resolution != FRAME:
            pixels = functional.interpolate(pixels, self.resolution, mode="bicubic", antialias=True)
        levels, pooled = self.extract(pixels)
        unit_cells = tuple(functional.normalize(level.permute(0, 2, 3, 1), dim=-1) for level in levels)
        return FeatureMaps(unit_cells, pooled, torch.arange(len(pixels)))

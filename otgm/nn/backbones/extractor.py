"""What every backbone takes and gives."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from otgm.api import FeatureMaps
from otgm.errors import OtgmError
from otgm.nn.frame import FRAME
from otgm.nn.processor import ON_AMD

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def standardise(crops: np.ndarray, device: torch.device | str = "cpu") -> Tensor:
    """uint8 (B, 256, 256, 3) crops as the (B, 3, 256, 256) input of a backbone on `device`.

    They travel as bytes, a quarter of their size as floats, and the host does not wait for them.
    """
    pixels, mean, deviation = (
        torch.tensor(values).to(device, non_blocking=True)
        for values in (crops, IMAGENET_MEAN, IMAGENET_DEVIATION)
    )
    return ((pixels / 255 - mean) / deviation).permute(0, 3, 1, 2)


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


class _LinearInOneDnn(TorchFunctionMode):
    """Torch's linear layers call MKL, which leaves half of an AMD processor's vector width unused."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        if function is functional.linear and arguments[0].dtype == torch.float32 and not options:
            return function(arguments[0].to_mkldnn(), *arguments[1:]).to_dense()
        return function(*arguments, **(options or {}))


class Backbone(nn.Module):
    channels: int  # of all levels together
    pooled_channels: int
    resolution: int = FRAME  # the side to which the crops are resized
    in_bfloat16: bool = False

    def extract(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        """Maps, each (B, channels, side, side), and the (B, pooled_channels) global feature."""
        raise NotImplementedError

    def use_bfloat16(self) -> None:
        """For a frozen network only. Matrix products and convolutions run in bfloat16; maps stay float32."""
        self.in_bfloat16 = True
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):  # or else autocast converts them in every call
                layer.bfloat16()

    def fast_products(self, pixels: Tensor) -> AbstractContextManager[Any]:
        """The context in which to `extract` from these pixels."""
        if self.in_bfloat16:
            return torch.autocast(pixels.device.type, torch.bfloat16)
        frozen_on_cpu = pixels.is_cpu and not torch.is_grad_enabled()
        return (
            _LinearInOneDnn()
            if ON_AMD and frozen_on_cpu and torch.backends.mkldnn.is_available()
            else nullcontext()
        )

    def forward(self, pixels: Tensor) -> FeatureMaps:
        if self.resolution != FRAME:
            pixels = functional.interpolate(pixels, self.resolution, mode="bicubic", antialias=True)
        with self.fast_products(pixels):
            levels, pooled = self.extract(pixels)
        cells = (level.to(pixels.dtype).permute(0, 2, 3, 1) for level in levels)
        unit_cells = tuple(functional.normalize(level, dim=-1) for level in cells)
        return FeatureMaps(unit_cells, pooled.to(pixels.dtype), torch.arange(len(pixels)))

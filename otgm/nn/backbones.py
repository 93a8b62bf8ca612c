"""Image backbones. Each turns standardised 256-pixel crops into feature maps and one global feature."""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from otgm.api import FeatureMaps
from otgm.errors import OtgmError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def standardise(crops: np.ndarray) -> Tensor:
    """uint8 (B, 256, 256, 3) crops as the (B, 3, 256, 256) input of a backbone."""
    pixels = (torch.tensor(crops) / 255 - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_DEVIATION)
    return pixels.permute(0, 3, 1, 2)


class Backbone(nn.Module):
    channels: int  # of all levels together
    pooled_channels: int

    def extract(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        """Maps, each (B, channels, height, width), and the (B, pooled_channels) global feature."""
        raise NotImplementedError

    def forward(self, pixels: Tensor) -> FeatureMaps:
        levels, pooled = self.extract(pixels)
        unit_cells = tuple(functional.normalize(level.permute(0, 2, 3, 1), dim=-1) for level in levels)
        return FeatureMaps(unit_cells, pooled, torch.arange(len(pixels)))


def _pretrained(repository: str, weights: str | None, model_type: str) -> Any:
    import transformers  # seconds to import, and cached maps don't need it

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, loaded = transformers.AutoModel.from_pretrained(
        weights or repository, use_kernels=False, output_loading_info=True
    )
    if model.config.model_type != model_type or loaded["missing_keys"]:
        raise ValueError(f"these are not the whole weights of a {model_type} model")
    return model


class Dinov2(Backbone):
    """The patch tokens of the crop at 224 pixels (16×16), and the class token."""

    def __init__(self, repository: str, weights: str | None) -> None:
        super().__init__()
        self.model = _pretrained(repository, weights, "dinov2")
        self.channels = self.pooled_channels = self.model.config.hidden_size

    def extract(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        tokens = self.model(functional.interpolate(pixels, 224, mode="bicubic", antialias=True))[0]
        return [tokens[:, 1:].mT.unflatten(2, (16, 16))], tokens[:, 0]


class ResNet(Backbone):
    """The stages of stride 8 and 16, and the spatial maximum of the latter."""

    def __init__(self, repository: str, weights: str | None) -> None:
        super().__init__()
        model = _pretrained(repository, weights, "resnet")
        self.stem = nn.Sequential(model.embedder, *model.encoder.stages[:2])
        self.stage = model.encoder.stages[2]
        self.channels = sum(model.config.hidden_sizes[1:3])
        self.pooled_channels = model.config.hidden_sizes[2]

    def extract(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        fine = self.stem(pixels)
        coarse = self.stage(fine)
        return [fine, coarse], coarse.amax((2, 3))


class Vgg16(Backbone):
    """VGG16 with batch norm in torchvision's key layout. `taps` are the two layers that are sampled."""

    channels = 1024
    pooled_channels = 512

    def __init__(self, repository: str, weights: str | None, taps: tuple[int, int]) -> None:
        super().__init__()
        self.taps = taps
        self.features = nn.Sequential()
        previous = 3
        for width, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
            for _ in range(depth):
                self.features.extend(
                    [nn.Conv2d(previous, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
                )
                previous = width
            self.features.append(nn.MaxPool2d(2))
        state = _state_dict(repository, weights)
        self.load_state_dict({key: value for key, value in state.items() if key.startswith("features.")})

    def extract(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        levels = []
        for index, layer in enumerate(self.features):
            pixels = layer(pixels)
            if index in self.taps:
                levels.append(pixels)
        return levels, pixels.amax((2, 3))


def _state_dict(repository: str, weights: str | None) -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download

    path = Path(weights or hf_hub_download(repository, "model.safetensors"))
    if path.is_dir():
        path /= "model.safetensors"
    if path.suffix == ".safetensors":
        return load_file(path)
    return torch.load(path, map_location="cpu", weights_only=True)


class Tiny(Backbone):
    """Two fixed random convolutions. It needs no download, and is for tests, not for results."""

    channels = pooled_channels = 32

    def __init__(self, repository: str, weights: str | None) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.layers = nn.Sequential(
                nn.AvgPool2d(4), nn.Conv2d(3, 32, 2, 2), nn.Tanh(), nn.Conv2d(32, 32, 1)
            )

    def extract(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        level = self.layers(pixels)
        return [level], level.amax((2, 3))


_BACKBONES: dict[str, tuple[Callable[[str, str | None], Backbone], str]] = {
    "dinov2-small": (Dinov2, "facebook/dinov2-small"),
    "resnet-50": (ResNet, "microsoft/resnet-50"),
    "vgg16-bn": (partial(Vgg16, taps=(30, 37)), "timm/vgg16_bn.tv_in1k"),  # ThinkMatch: conv4_3, conv5_2
    "vgg16-bn-relu": (partial(Vgg16, taps=(29, 36)), "timm/vgg16_bn.tv_in1k"),  # BBGM: relu4_2, relu5_1
    "tiny": (Tiny, ""),
}


def load_backbone(name: str, weights: str | None = None) -> Backbone:
    """The named backbone, with weights from the model hub or from the file or folder `weights`."""
    build, repository = _BACKBONES[name]
    try:
        return build(repository, weights)
    except (OSError, ValueError, RuntimeError, EOFError, SafetensorError, pickle.UnpicklingError) as error:
        cause = " ".join(str(error).split())[:200]
        raise OtgmError(
            f"Cannot load the {name} weights from {weights or 'the model hub'} ({cause}). Download "
            f"huggingface.co/{repository} into a folder, and name it as `backbone: {{weights: FOLDER}}`."
        ) from error

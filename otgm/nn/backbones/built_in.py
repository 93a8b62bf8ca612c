"""The backbones with short names. Stored runs depend on their numbers and on the keys of their weights."""

from typing import Any

import torch
from torch import Tensor, nn

from otgm.errors import OtgmError
from otgm.nn.backbones.checkpoint import Checkpoint
from otgm.nn.backbones.extractor import Backbone, whole_cells
from otgm.nn.backbones.hub_models import PatchTokens
from otgm.nn.frame import FRAME


def _pretrained(checkpoint: Checkpoint, model_type: str) -> Any:
    config = checkpoint.config()
    if config.model_type != model_type:
        raise OtgmError(
            f"these are the weights of a {config.model_type} model, not of a {model_type} model. To use "
            "them, give their folder as the backbone's name."
        )
    return checkpoint.vision_model(config)


def dinov2(checkpoint: Checkpoint, resolution: int | None) -> Backbone:
    model = _pretrained(checkpoint, "dinov2")
    backbone = PatchTokens(model, model.config.patch_size, resolution or 224, colours=None)
    backbone.channels = backbone.pooled_channels = model.config.hidden_size
    return backbone


class ResNet(Backbone):
    """The stages of stride 8 and 16, and the spatial maximum of the latter."""

    def __init__(self, checkpoint: Checkpoint, resolution: int | None) -> None:
        super().__init__()
        self.resolution = whole_cells(resolution or FRAME, 16)
        model = _pretrained(checkpoint, "resnet")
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

    def __init__(self, checkpoint: Checkpoint, resolution: int | None, taps: tuple[int, int]) -> None:
        super().__init__()
        self.resolution = whole_cells(resolution or FRAME, 16)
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
        state = checkpoint.state_dict()
        self.load_state_dict({key: value for key, value in state.items() if key.startswith("features.")})

    def extract(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        levels = []
        for index, layer in enumerate(self.features):
            pixels = layer(pixels)
            if index in self.taps:
                levels.append(pixels)
        return levels, pixels.amax((2, 3))


class Tiny(Backbone):
    """Two fixed random convolutions. It needs no download, and is for tests, not for results."""

    channels = pooled_channels = 32

    def __init__(self, checkpoint: Checkpoint, resolution: int | None) -> None:
        super().__init__()
        self.resolution = whole_cells(resolution or FRAME, 8)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.layers = nn.Sequential(
                nn.AvgPool2d(4), nn.Conv2d(3, 32, 2, 2), nn.Tanh(), nn.Conv2d(32, 32, 1)
            )

    def extract(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        level = self.layers(pixels)
        return [level], level.amax((2, 3))

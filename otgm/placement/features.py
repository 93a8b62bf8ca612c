"""A feature for each cell of a view, from four depths of DINOv2."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from otgm.errors import OtgmError
from otgm.nn.backbones import Backbone, load_backbone
from otgm.nn.backbones.built_in import Tiny
from otgm.nn.backbones.extractor import IMAGENET_DEVIATION, IMAGENET_MEAN
from otgm.placement.views import Sampler, View

DEPTHS = 4
MOST_REMEMBERED = 500  # views, of 1 to 3 MB each

_memories: list[dict[object, Tensor]] = []


@contextmanager
def remembering(memory: dict[object, Tensor]) -> Iterator[None]:
    """Keep the latest views' features in `memory`. A benchmark sees each image with every seed and method."""
    _memories.append(memory)
    try:
        yield
    finally:
        _memories.pop()


@lru_cache(maxsize=1)
def _network(name: str, weights: Path | None) -> Backbone:
    network = load_backbone(name, weights).eval()
    model_type = getattr(getattr(getattr(network, "model", None), "config", None), "model_type", "")
    if not (isinstance(network, Tiny) or model_type.startswith("dinov2")):
        raise OtgmError(f"Placing keypoints needs a DINOv2 backbone, such as dinov2-small, and not {name}.")
    return network


class CellFeatures:
    def __init__(self, backbone: str, weights: Path | None) -> None:
        self.backbone, self.weights = backbone, weights

    def of(self, sampler: Sampler, view: View) -> Tensor:
        """(rows, columns, channels), in float16."""
        if not _memories:
            return self._computed(sampler, view)
        memory = _memories[0]  # the outermost lasts longest
        key = self.backbone, self.weights, view, hashlib.sha256(sampler.image.tobytes()).digest()
        memory[key] = memory.pop(key) if key in memory else self._computed(sampler, view)  # now the newest
        if len(memory) > MOST_REMEMBERED:
            del memory[next(iter(memory))]
        return memory[key]

    def of_whole(self, sampler: Sampler) -> Tensor:
        return self.of(sampler, View.whole(sampler.image.size))

    @torch.no_grad()
    def _computed(self, sampler: Sampler, view: View) -> Tensor:
        network = _network(self.backbone, self.weights)
        if isinstance(network, Tiny):
            (level,), _ = network.extract(_standardised(sampler.view(view, 8)))
            with_neighbours = functional.unfold(level, 3, padding=1)[0].T
            return with_neighbours.reshape(view.rows, view.columns, -1).half()
        model: Any = network.model
        pixels = _standardised(sampler.view(view, model.config.patch_size))
        with network.fast_products(pixels):
            states = model(pixels, output_hidden_states=True).hidden_states
        stride = (len(states) - 1) // DEPTHS
        cells = [state[0, -view.rows * view.columns :] for state in states[stride::stride]]
        normed = torch.cat([functional.layer_norm(each, each.shape[1:]) for each in cells], 1)
        return normed.reshape(view.rows, view.columns, -1).half()


def _standardised(pixels: Tensor) -> Tensor:
    mean, deviation = (torch.tensor(each)[:, None, None] for each in (IMAGENET_MEAN, IMAGENET_DEVIATION))
    return (pixels - mean) / deviation

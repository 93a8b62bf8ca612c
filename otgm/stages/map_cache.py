"""A fine-tuned backbone encodes each image once, however many pairs it is in.

Methods still get pixels, as `otgm.api` promises, and the backbone knows an image again by their hash. So a
method that changes the pixels, or has a second backbone, gets what it would get without the cache.
"""

import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path
from typing import IO

import numpy as np
import torch
from torch import Tensor, nn

from otgm.api import FeatureMaps
from otgm.nn.backbones import Backbone


def _remembering(backbone: Backbone, file: IO[bytes]) -> Callable[[Tensor], FeatureMaps]:
    """`backbone.forward`, with the maps kept in `file`, since thousands of them would fill the memory."""
    encode = backbone.forward
    places: dict[bytes, tuple[int, int]] = {}  # an image's position in the file, and its number of arrays

    def write(parts: list[np.ndarray]) -> tuple[int, int]:
        position = file.seek(0, io.SEEK_END)
        for part in parts:
            np.save(file, part)
        return position, len(parts)

    def read(position: int, count: int) -> list[np.ndarray]:
        file.seek(position)
        return [np.load(file) for _ in range(count)]

    def forward(pixels: Tensor) -> FeatureMaps:
        if backbone.training or torch.is_grad_enabled():
            return encode(pixels)
        keys = [sha256(image.tobytes()).digest() for image in pixels.permute(0, 2, 3, 1).numpy(force=True)]
        if new := {key: row for row, key in enumerate(keys) if key not in places}:
            maps = encode(pixels[list(new.values())])
            arrays = [part.contiguous().numpy(force=True) for part in (*maps.levels, maps.pooled)]
            for row, key in enumerate(new):
                places[key] = write([array[row] for array in arrays])
        *levels, pooled = (
            torch.from_numpy(np.stack(parts)).to(pixels.device, non_blocking=True)
            for parts in zip(*(read(*places[key]) for key in keys), strict=True)
        )
        return FeatureMaps(tuple(levels), pooled, torch.arange(len(pixels)))

    return forward


@contextmanager
def encoding_once(*matchers: nn.Module, folder: Path | None = None) -> Iterator[None]:
    """The backbones' weights must not change meanwhile. The maps lie in `folder`, in files without a name."""
    with ExitStack() as stack:
        for module in nn.ModuleList(matchers).modules():
            if isinstance(module, Backbone) and "forward" not in vars(module):
                file = stack.enter_context(tempfile.TemporaryFile(dir=folder))
                vars(module)["forward"] = _remembering(module, file)
                stack.callback(vars(module).pop, "forward")
        yield

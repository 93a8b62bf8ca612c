"""Groups of unequal size, stored one after another or padded to the largest."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from otgm.host import to_device


class Ragged:
    """B groups of N rows in all, and at most n each. All indices are worked out on the host."""

    def __init__(self, sizes: np.ndarray, device: torch.device) -> None:
        self._filled, self._device = np.arange(sizes.max()) < sizes[:, None], device

    @cached_property
    def mask(self) -> Tensor:
        """(B, n): which places of a padded array hold a row."""
        return to_device(self._filled, self._device)

    @cached_property
    def owner(self) -> Tensor:
        """(N,): each row's group."""
        return to_device(np.flatnonzero(self._filled) // self._filled.shape[1], self._device)

    @cached_property
    def position(self) -> Tensor:
        """(N,): each row's number within its group."""
        return to_device(np.flatnonzero(self._filled) % self._filled.shape[1], self._device)

    @cached_property
    def _places(self) -> Tensor:
        return to_device(np.flatnonzero(self._filled), self._device)

    def padded(self, values: Tensor, fill: float = 0) -> Tensor:
        """(N, ...) as (B, n, ...)."""
        flat = values.new_full((self._filled.size, *values.shape[1:]), fill)
        return flat.index_copy_(0, self._places, values).unflatten(0, self._filled.shape)

    def unpadded(self, values: Tensor) -> Tensor:
        """(B, n, ...) as (N, ...)."""
        return values.flatten(0, 1).index_select(0, self._places)

"""A base for modules whose shapes are unknown when they are built."""

from typing import Any

from torch import Tensor, nn


class SizedByData(nn.Module):
    """A module whose own tensors get their shapes from the training set, or from loaded weights."""

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        for name, tensor in (*self.named_parameters(recurse=False), *self.named_buffers(recurse=False)):
            if prefix + name in state and state[prefix + name].shape != tensor.shape:
                tensor.data = tensor.new_empty(state[prefix + name].shape)
        super()._load_from_state_dict(state, prefix, *arguments)

    def fill(self, **values: Tensor) -> None:
        for name, value in values.items():
            tensor = getattr(self, name)
            tensor.data = value.to(tensor)

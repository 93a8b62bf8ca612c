"""Small tensors that are known on the host as well. Reading one back from a GPU would wait for its queue."""

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

_sent = WeakTensorKeyDictionary()  # for a tensor on a device: its version on arrival, and its values


def to_device(values: np.ndarray, device: torch.device | str) -> Tensor:
    """`values` as a tensor that `on_host` can read without waiting. They must not change afterwards."""
    tensor = torch.from_numpy(values).to(device, non_blocking=True)
    if not (tensor.is_cpu or tensor.is_inference()):  # an inference tensor has no version
        _sent[tensor] = tensor._version, values
    return tensor


def on_host(tensor: Tensor) -> np.ndarray:
    """Any tensor's values, to read only. It waits unless they came by `to_device` and are unchanged since."""
    if not tensor.is_cpu and tensor in _sent:
        version, values = _sent[tensor]
        if version == tensor._version:
            return values
    return tensor.numpy(force=True)

"""Bring a solver's arguments to the CPU together, since every transfer waits for the device's queue."""

import torch
from torch import Tensor


def host_copies(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The tensors' values on the CPU, in one transfer. Those that are there already come back as they are."""
    away = [tensor.detach() for tensor in tensors if not tensor.is_cpu]
    if not away:
        return tensors
    # As bytes, every type travels unchanged. The clones mend the strides and the alignment.
    packed = torch.cat(
        [each.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8) for each in away]
    )
    parts = iter(packed.cpu().split([each.numel() * each.element_size() for each in away]))
    return tuple(
        each if each.is_cpu else next(parts).clone().view(each.dtype).view(each.shape) for each in tensors
    )

"""The precision in which solvers work, whatever they are given."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor

from otgm.errors import OtgmError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

LARGEST_SINGLE_INTEGER = 2**24


def require_dense(tensor: Tensor) -> None:
    if not isinstance(tensor, Tensor):
        raise OtgmError(f"A solver takes torch tensors, not {type(tensor).__name__}: use torch.as_tensor.")
    if tensor.layout != torch.strided or tensor.is_complex():
        raise OtgmError(
            f"A solver takes dense tensors of real numbers, not {tensor.layout} of {tensor.dtype}."
        )


def float_type(*tensors: Tensor) -> torch.dtype:
    """Double precision if one of the tensors needs it, otherwise single: half cannot hold a plan's sums."""
    for tensor in tensors:
        require_dense(tensor)
    return torch.float64 if any(map(_needs_double, tensors)) else torch.float32


def _needs_double(tensor: Tensor) -> bool:
    if tensor.is_floating_point():
        return tensor.dtype == torch.float64
    return bool((tensor.double().abs() > LARGEST_SINGLE_INTEGER).any())


def at_full_precision(solver: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keep a caller's autocast from running the solver's matrix products in half precision."""

    @functools.wraps(solver)
    def solve(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                with torch.autocast(device, enabled=False):
                    return solve(*arguments, **options)
        return solver(*arguments, **options)

    return solve

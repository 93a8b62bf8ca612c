"""The precision in which solvers work, whatever they are given."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor

from otgm.errors import OtgmError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def float_type(*tensors: Tensor) -> torch.dtype:
    """Double precision if one of the tensors has it, otherwise single: half cannot hold a plan's sums."""
    if any(tensor.is_complex() for tensor in tensors):
        raise OtgmError("A solver needs real numbers, not complex ones.")
    return torch.float64 if any(tensor.dtype == torch.float64 for tensor in tensors) else torch.float32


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

"""Refusing a pair for its values, while a GPU waits for the host as seldom as possible."""

import functools
from collections.abc import Callable
from contextvars import ContextVar

import torch
from torch import Tensor

from otgm.errors import OtgmError
from otgm.transport.precision import Arguments, Result

_postponed: ContextVar[list[tuple[Tensor, str]] | None] = ContextVar("postponed", default=None)


def pair_error(pair: int, fault: str) -> OtgmError:
    return OtgmError(f"Pair {pair} of the batch {fault}.")


def maybe_any(flags: Tensor) -> bool:
    """`flags.any()` on a CPU. Elsewhere True, since asking costs more than the work that it could save."""
    return not flags.is_cpu or bool(flags.numpy().any())


def refuse_pairs(faulty: Tensor, fault: str) -> None:
    """Name the first pair that `faulty` (B,) marks."""
    if not faulty.is_cpu and (postponed := _postponed.get()) is not None:
        postponed.append((faulty, fault))
    elif faulty.any():
        raise pair_error(int(faulty.nonzero()[0]), fault)


def with_one_wait(solver: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Off the CPU, let the solver run whatever its values, and make all of its refusals at the end."""

    @functools.wraps(solver)
    def solve(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        checks: list[tuple[Tensor, str]] = []
        token = _postponed.set(checks)
        try:
            result = solver(*arguments, **options)
        finally:
            _postponed.reset(token)
        if checks and torch.cat([faulty for faulty, _ in checks]).any():
            for check in checks:
                refuse_pairs(*check)
        return result

    return solve

"""Torch's fused Adam without its `Optimizer` class, whose first use imports the compiler for a second."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

_DEFAULTS: dict[str, Any] = {
    "betas": (0.9, 0.999),
    "eps": 1e-8,
    "weight_decay": 0.0,
    "amsgrad": False,
    "maximize": False,
}


class Adam:
    """`groups` are those of `torch.optim.Adam`: each holds `params`, and may hold its own settings."""

    def __init__(self, groups: Iterable[dict[str, Any]], rate: float) -> None:
        self.groups: list[dict[str, Any]] = []
        for group in groups:
            given = group["params"]
            weights = [given] if isinstance(given, Tensor) else list(given)
            self.groups.append(_DEFAULTS | {"lr": rate} | group | {"params": weights})
        # For each weight: its steps so far, the two moments, and AMSGrad's maximum of the second.
        self.moments: list[list[list[Tensor]]] = [
            [_first_moments(weight, group["amsgrad"]) for weight in group["params"]] for group in self.groups
        ]

    def drop_gradients(self) -> None:
        for group in self.groups:
            for weight in group["params"]:
                weight.grad = None

    @torch.no_grad()
    def step(self, rate_factor: float) -> None:
        """Move the weights that have a gradient."""
        for group, moments in zip(self.groups, self.moments, strict=True):
            moved = [number for number, weight in enumerate(group["params"]) if weight.grad is not None]
            if not moved:
                continue
            weights = [group["params"][number] for number in moved]
            steps, first, second, largest = map(
                list, zip(*(moments[number] for number in moved), strict=True)
            )
            adam(
                weights,
                [weight.grad for weight in weights],
                first,
                second,
                largest if group["amsgrad"] else [],
                steps,
                fused=True,
                lr=group["lr"] * rate_factor,
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                decoupled_weight_decay=group.get("decoupled_weight_decay", False),
                **{name: group[name] for name in ("eps", "weight_decay", "amsgrad", "maximize")},
            )

    def restore(self, stored: list[list[list[Tensor]]]) -> None:
        """From an earlier `moments`, on any device."""
        for group, stored_group in zip(self.moments, stored, strict=True):
            for own, earlier in zip(group, stored_group, strict=True):
                for tensor, values in zip(own, earlier, strict=True):
                    tensor.copy_(values)


def _first_moments(weight: Tensor, amsgrad: bool) -> list[Tensor]:
    steps = torch.zeros((), dtype=torch.float32, device=weight.device)
    largest = torch.zeros_like(weight) if amsgrad else weight.new_zeros(0)
    return [steps, torch.zeros_like(weight), torch.zeros_like(weight), largest]

"""The one trainer, for every method."""

import math
import pickle
import time
from collections.abc import Mapping
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import torch

from otgm.api import Matcher
from otgm.data.batches import TrainingBatches
from otgm.errors import OtgmError
from otgm.files import FORMAT_VERSION, replacing
from otgm.helpers import keep_freed_memory
from otgm.nn.augmentation import with_new_outliers
from otgm.stages.adam import Adam
from otgm.stored_runs.specs import Training


def _summed(answer: object) -> tuple[torch.Tensor, dict[str, Any]]:
    """The loss, and its terms if the method names them."""
    terms: Mapping[Any, Any] = answer if isinstance(answer, Mapping) else {"": answer}
    tensors = [term for term in terms.values() if isinstance(term, torch.Tensor) and term.numel() == 1]
    if not tensors or len(tensors) + sum(isinstance(term, int | float) for term in terms.values()) < len(
        terms
    ):
        raise OtgmError("loss must return a scalar tensor, or a dict of named scalars whose sum is the loss.")
    if not isinstance(answer, Mapping):
        return tensors[0], {}
    return reduce(add, terms.values()), {str(name): term for name, term in terms.items()}


def _numbers(loss: torch.Tensor, terms: dict[str, Any]) -> tuple[float, dict[str, float]]:
    """Read together, so that a GPU is waited for once."""
    parts = [
        torch.as_tensor(part).detach().to(loss.device, torch.float64) for part in (loss, *terms.values())
    ]
    total, *values = torch.stack([part.reshape(()) for part in parts]).tolist()
    return total, dict(zip(terms, values, strict=True))


def _averaged_tensors(matcher: Matcher) -> list[torch.Tensor]:
    """The learned weights, and the statistics of batch norms, which must fit them."""
    tensors: list[torch.Tensor] = [weight for weight in matcher.parameters() if weight.requires_grad]
    for name, buffer in matcher.named_buffers():
        if name.endswith((".running_mean", ".running_var")):
            tensors.append(buffer)
    return tensors


class Trainer:
    """Adam on the method's loss. Batches, randomness and rates follow from the step's number, so a resumed
    run needs nothing but the weights, their mean and Adam's moments to end as an unbroken one does."""

    def __init__(self, matcher: Matcher, batches: TrainingBatches, settings: Training) -> None:
        self.matcher, self.batches, self.settings = matcher.train(), batches, settings
        groups = matcher.parameter_groups(settings.learning_rate, settings.backbone_rate)
        self.optimiser = Adam(groups, settings.learning_rate)
        keep_freed_memory()
        self.losses: list[float] = []
        self.terms: list[dict[str, float]] = []  # for each step, the loss's named terms
        self.validation: dict[int, float] = {}  # percent right, after so many steps
        self.seconds = 0.0
        self.means: list[torch.Tensor] = []  # of the weights, over the last steps
        # Seeding every kind of device takes a twentieth of a small step.
        on_cpu = torch.device(batches.store.device).type == "cpu"
        self._seed = torch.default_generator.manual_seed if on_cpu else torch.manual_seed

    def advance(self) -> None:
        started, done, steps = time.perf_counter(), len(self.losses), self.settings.steps
        halvings = sum(done >= round(share * steps) for share in self.settings.halve_at)
        self._seed(int(np.random.SeedSequence([self.batches.seed, done]).generate_state(1)[0]))
        batch, targets = self.batches.draw(done, (done + 1) / steps)
        if self.settings.new_outliers:
            batch = with_new_outliers(batch, self.batches.outliers(targets))
        loss, terms = _summed(self.matcher.loss(batch, targets))
        total, terms = _numbers(loss, terms)
        if not math.isfinite(total):
            named = ", ".join(f"{name} = {value:g}" for name, value in terms.items())
            raise OtgmError(f"The loss is {total} at step {done + 1}{f' ({named})' if terms else ''}.")
        self.optimiser.drop_gradients()
        loss.backward()
        self.optimiser.step(0.5**halvings)
        with torch.no_grad():
            self._average(done + 1)
            self.matcher.after_step()
        self.losses.append(total)
        self.terms.append(terms)
        self.seconds += time.perf_counter() - started

    def _average(self, step: int) -> None:
        """Keep the mean of the weights over the last steps. After the very last, it takes their place."""
        steps = self.settings.steps
        counted = step - steps + round(self.settings.average_last * steps)
        if counted < 1:
            return
        tensors = _averaged_tensors(self.matcher)
        if counted == 1:
            self.means = [tensor.clone() for tensor in tensors]
        for mean, tensor in zip(self.means, tensors, strict=True):
            mean.lerp_(tensor, 1 / counted)
            if step == steps:
                tensor.copy_(mean)

    def save(self, path: Path) -> None:
        state: dict[str, Any] = {
            "matcher": self.matcher.state_dict(),
            "optimiser": self.optimiser.moments,
        }
        state |= {"terms": self.terms, "validation": self.validation, "means": self.means}
        with replacing(path) as partial, partial.open("wb") as stream:
            torch.save(
                {"format": FORMAT_VERSION, "losses": self.losses, "seconds": self.seconds, **state}, stream
            )

    def resume(self, path: Path) -> None:
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            print(f"{path} is damaged, so training starts again.")
            return
        self.matcher.load_state_dict(state["matcher"])
        self.optimiser.restore(state["optimiser"])
        self.losses, self.seconds = state["losses"], state["seconds"]
        self.terms = state["terms"]
        self.validation = state["validation"]
        self.means = [mean.to(self.batches.store.device) for mean in state["means"]]
        print(f"Resuming after step {len(self.losses)}.")

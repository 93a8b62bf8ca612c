"""The one trainer. It never opens a test file, and the last step's weights are the result."""

import pickle
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from tqdm import tqdm

from otgm.api import Matcher
from otgm.data.batches import TrainingBatches, annotations
from otgm.errors import OtgmError
from otgm.stages.models import WEIGHTS, image_store, new_matcher, noisy_training_set
from otgm.store.files import FORMAT_VERSION, replacing, write_text
from otgm.store.steps import Step


class Trainer:
    """Adam on the method's loss. Batches, randomness and rates follow from the step's number, so a resumed
    run needs nothing but the weights and Adam's moments to end as an unbroken one does."""

    def __init__(self, matcher: Matcher, batches: TrainingBatches, settings: dict[str, Any]) -> None:
        self.matcher, self.batches, self.settings = matcher.train(), batches, settings
        groups = matcher.parameter_groups(settings["learning_rate"], settings["backbone_rate"])
        self.optimiser = torch.optim.Adam(groups, lr=settings["learning_rate"], fused=True)
        self.rates = [group["lr"] for group in self.optimiser.param_groups]
        self.losses: list[float] = []
        self.seconds = 0.0

    def advance(self) -> None:
        started, done, steps = time.perf_counter(), len(self.losses), self.settings["steps"]
        halvings = sum(done >= round(share * steps) for share in self.settings["halve_at"])
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * 0.5**halvings
        torch.manual_seed(int(np.random.SeedSequence([self.batches.seed, done]).generate_state(1)[0]))
        loss = self.matcher.loss(*self.batches.draw(done, (done + 1) / steps))
        if not torch.isfinite(loss):
            raise OtgmError(f"The loss is {loss.item()} at step {done + 1}.")
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        with torch.no_grad():
            self.matcher.after_step()
        self.losses.append(loss.item())
        self.seconds += time.perf_counter() - started

    def save(self, path: Path) -> None:
        state = {"matcher": self.matcher.state_dict(), "optimiser": self.optimiser.state_dict()}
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
        self.optimiser.load_state_dict(state["optimiser"])
        self.losses, self.seconds = state["losses"], state["seconds"]
        print(f"Resuming after step {len(self.losses)}.")


def _train(trainer: Trainer, step: Step) -> None:
    checkpoint, steps = step.folder / "checkpoint.pt", trainer.settings["steps"]
    if checkpoint.exists():
        trainer.resume(checkpoint)
    saved, done = time.monotonic(), len(trainer.losses)
    for _ in tqdm(range(done, steps), step.folder.name, steps, initial=done, unit="step", mininterval=10):
        trainer.advance()
        if time.monotonic() - saved >= step.context["checkpoint_seconds"]:
            trainer.save(checkpoint)
            saved = time.monotonic()
    write_text(step.folder / "losses.csv", "".join(f"{line}\n" for line in ["loss", *trainer.losses]))


def run(step: Step) -> dict[str, Any]:
    store, settings = image_store(step), step.options["training"]
    if step.options["finetune"] and step.context["weights"]:
        step.watched.append(Path(step.context["weights"]))
    matcher = new_matcher(step.options, step.context, store)
    facts = {"parameters": 0, "steps": 0, "training_seconds": 0.0, "device": str(store.device)}
    if matcher.learns:
        training, started = noisy_training_set(step), time.perf_counter()
        matcher.prepare(annotations(training, store))
        preparing = time.perf_counter() - started
        trainer = Trainer(
            matcher, TrainingBatches(training, store, settings["batch"], step.options["seed"]), settings
        )
        _train(trainer, step)
        learned = sum(parameter.numel() for parameter in matcher.parameters() if parameter.requires_grad)
        facts |= {
            "parameters": learned,
            "steps": settings["steps"],
            "training_seconds": preparing + trainer.seconds,
        }
    weights = {name: value.cpu().contiguous().clone() for name, value in matcher.state_dict().items()}
    (step.folder / WEIGHTS).write_bytes(save(weights, {"format": str(FORMAT_VERSION)}))
    (step.folder / "checkpoint.pt").unlink(missing_ok=True)
    return facts

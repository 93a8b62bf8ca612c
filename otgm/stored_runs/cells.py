"""A cell is one method, in one setting, on one data set, with one seed. A recipe adds its steps."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from pydantic import TypeAdapter

from otgm.config.names import UNTRAINED
from otgm.files import value_hash
from otgm.helpers import counted, grouped
from otgm.stored_runs.specs import Training
from otgm.stored_runs.steps import Step

BORROWED = "from the committed run, and not trained here"  # the remark of such a cell


@cache
def _key(row: Hashable, seed: int) -> str:
    return value_hash([row, seed])


@dataclass(frozen=True)
class Cell:
    experiment: str
    dataset: str
    method: str
    seed: int
    task: str = ""
    metric: str = ""  # the one that its experiment ranks by
    swept: tuple[str, ...] = ()  # which of `noise` and `beta` its experiment varies
    fold: int | None = None  # the validation fold that it is scored on; None is the test data
    folders: dict[str, str] = field(default_factory=dict)  # role -> path relative to the results folder
    main: str = ""  # the role of the step that the method's settings and code decide
    problem: str | None = None  # why it has no current result
    stale: bool = False  # it has a result, which `problem` says has been overtaken
    remark: str = ""  # what a reader must know of a current result that an earlier call made
    variant: str = ""
    noise: float = 0.0
    noise_kind: str = ""
    beta: float | None = None
    backbone: str = ""
    training: Training | None = None
    rate_origin: str = ""  # of its learning rate, such as "tuned"
    own: bool = False
    whole: bool = False  # scored on whole graphs, where points may have no partner
    # The two halves of `dataset`, where it is tested on another set than it learned from.
    trained_on: str = ""
    tested_on: str = ""

    @property
    def label(self) -> str:
        return f"{self.method} ({self.variant})" if self.variant else self.method

    def with_fold(self, dataset: str) -> str:
        if self.fold is None or not dataset:
            return dataset
        suffix = f" fold {self.fold}"
        return dataset.removesuffix(suffix) + suffix

    def named_by_fold(self) -> "Cell":
        dataset, trained_on, tested_on = map(self.with_fold, (self.dataset, self.trained_on, self.tested_on))
        return replace(self, dataset=dataset, trained_on=trained_on, tested_on=tested_on)

    @property
    def row(self) -> tuple[str, str, str, float, float | None]:
        """What the seeds of one table entry share. β counts only where it is swept."""
        beta = self.beta if "beta" in self.swept else None
        return self.experiment, self.with_fold(self.dataset), self.label, float(self.noise), beta

    @property
    def key(self) -> str:
        """A later call that plans a cell of the same key replaces it."""
        return _key(self.row, self.seed)

    @property
    def is_borrowed(self) -> bool:
        return self.remark == BORROWED

    @property
    def is_trained(self) -> bool:
        return self.training is not None and (self.own or self.method not in UNTRAINED)

    @property
    def budget(self) -> str:
        if self.training is None:
            return ""
        steps, pairs = counted(self.training.steps, "step"), counted(self.training.batch, "pair")
        return f"{steps} of {pairs} at width {self.training.width}"

    @property
    def setting(self) -> str:
        """The noise rate and β in words, where the experiment sets them."""
        parts = []
        if self.noise or "noise" in self.swept:
            parts.append(f"η = {self.noise:g}")
        if self.beta is not None:
            parts.append(f"β = {self.beta:g}")
        return ", ".join(parts)


read_cell = TypeAdapter(Cell).validate_python


def over_seeds(cells: Iterable[Cell]) -> list[list[Cell]]:
    """Gather the cells that differ in their seed alone."""
    return list(grouped(cells, lambda cell: cell.row).values())


def rates_in_words(cells: Iterable[Cell], spelling: Callable[[str], str] = str) -> str:
    """Each learning rate, the methods that train at it, and where it comes from."""
    methods: dict[tuple[float, str], list[str]] = {}
    for cell in cells:
        if cell.training and cell.is_trained:
            methods.setdefault((cell.training.learning_rate, cell.rate_origin), []).append(cell.method)
    parts = []
    for (rate, origin), names in methods.items():
        part = f"{rate:g} for {', '.join(map(spelling, dict.fromkeys(names)))}"
        parts.append(f"{part} ({origin})" if origin else part)
    return "; ".join(parts)


def folds_apart(cells: Sequence[Cell]) -> list[Cell]:
    """Once a folder holds more than one split, a validation fold's data set bears the fold in its name."""
    splits = Counter(task for task, _ in {(cell.task, cell.fold) for cell in cells})
    return [
        cell.named_by_fold() if cell.fold is not None and splits[cell.task] > 1 else cell for cell in cells
    ]


@dataclass(frozen=True)
class Recipe:
    """A cell, and every step behind it, upstream first."""

    cell: Cell
    steps: tuple[Step, ...]
    planned_at: int = 0
    sealed: bool = False  # today's stages can't run its steps, so it is kept or replaced as a whole
    replaced: bool = False  # it is stale for good: its code was edited, or a later result has taken its place

    def with_cell(self, **changes: Any) -> "Recipe":
        return replace(self, cell=replace(self.cell, **changes))

    @property
    def main_step(self) -> Step:
        return next(step for step in self.steps if step.folder == self.cell.folders[self.cell.main])

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The resolved settings that its seeds share, under the names that the config gives them."""
        settings: dict[str, Any] = {"noise_kind": self.cell.noise_kind} if self.cell.noise else {}
        for step in self.steps:
            if step.spec.describes_data or step.folder == self.cell.folders[self.cell.main]:
                settings |= step.spec.model_dump(mode="json", exclude={"seed"})
        options = {f"option {name}": value for name, value in settings.pop("method_options", {}).items()}
        return settings.pop("training", {}) | settings | options

    def differences(self, now: "Recipe") -> str:
        """The settings that `now` has otherwise, in words."""
        old, new = self.settings, now.settings
        changed = [name for name in old | new if old.get(name) != new.get(name)]
        return ", ".join(f"{name} {old.get(name, 'unset')}, now {new.get(name, 'unset')}" for name in changed)

    def outlasts(self, later: "Recipe") -> bool:
        """Whether `later` only trains for fewer steps, as a quick trial does, and so is no replacement."""
        steps = self.settings.get("steps", 0)
        return later.settings.get("steps", 0) < steps and later.settings | {"steps": steps} == self.settings

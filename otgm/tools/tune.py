"""`otgm tune`: a config in which each candidate of a grid is a method of its own, and which did best."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np
import yaml
from tabulate import tabulate

from otgm.config.layers import Layer, merged, setting_layer
from otgm.config.loading import blaming, load_config, places_keypoints, source_file
from otgm.config.names import known
from otgm.config.schema import Config, Training
from otgm.errors import OtgmError
from otgm.evaluation.metrics import title_of
from otgm.evaluation.results import Result, results_of, summary_group
from otgm.experiments.accuracy import Accuracy
from otgm.helpers import counted, grouped
from otgm.stored_runs.ledger import TUNING
from otgm.tasks.options import declared_options
from otgm.workflow.outcome import Outcome
from otgm.workflow.plan import Plan

MOST_CANDIDATES = 256
Candidate = tuple[Any, ...]  # a value for each axis


def _as_number(value: Any) -> Any:
    """YAML reads 1e-3 as text."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


@dataclass(frozen=True)
class Axis:
    section: str  # "options" or "training"
    key: str
    values: tuple[Any, ...]

    @classmethod
    def parse(cls, text: str, options: Sequence[str] | None) -> Self:
        """`options` are the method's own; None if only running it can tell."""
        name, _, listed = text.partition("=")
        if not (name.strip() and listed.strip(" ,")):
            raise OtgmError(
                f"--grid {text!r} gives no values. Write KEY=A,B, such as learning_rate=1e-3,3e-3."
            )
        section, _, key = name.strip().rpartition(".")
        choices = {
            "training": list(Training.model_fields),
            "options": list([key] if options is None else options),
        }
        if section:
            section = known("part of a grid's key", section, choices)
            key = known("grid key", key, choices[section])
        else:
            key = known("grid key", key, [*choices["options"], *choices["training"]])
            section = "training" if key in choices["training"] and key not in (options or ()) else "options"
        values = map(_as_number, setting_layer(f"grid=[{listed}]")["grid"])
        return cls(section, key, tuple({repr(value): value for value in values}.values()))

    def edge_warning(self, winner: Any) -> str:
        if len(self.values) < 2 or any(type(value) not in (int, float) for value in self.values):
            return ""
        side = {min(self.values): "smaller", max(self.values): "larger"}.get(winner)
        return f"{self.key}={winner:g} lies on the grid's edge. Try {side} values too." if side else ""


class Grid:
    def __init__(self, config: Config, method: str, texts: Sequence[str]) -> None:
        matchers = [name for name in config.methods if not places_keypoints(config, name)]
        self.config, self.method = config, known("matching method", method, matchers)
        source = source_file(config, self.method)
        if not source.is_file() or source.suffix.lower() != ".py":
            raise OtgmError(f"{source} is no Python file, so there is nothing to tune.")
        if not texts:
            raise OtgmError("The grid is empty. Give --grid KEY=A,B, such as --grid learning_rate=1e-3,3e-3.")
        options = declared_options(source)
        self.axes = [Axis.parse(text, None if options is None else list(options)) for text in texts]
        if len({(axis.section, axis.key) for axis in self.axes}) < len(self.axes):
            raise OtgmError("The grid names a key twice. Give all its values at once, as KEY=A,B.")
        count = prod(len(axis.values) for axis in self.axes)
        if count > MOST_CANDIDATES:
            raise OtgmError(f"The grid has {count:,} candidates, and may have {MOST_CANDIDATES}.")
        self.candidates = {self._name(each): each for each in product(*(axis.values for axis in self.axes))}

    def _name(self, candidate: Candidate) -> str:
        return " ".join([self.method, *(f"{a.key}={v}" for a, v in zip(self.axes, candidate, strict=True))])

    def settings(self, candidate: Candidate) -> Layer:
        """What goes under `methods.<name>`."""
        layer = self.config.methods[self.method].model_dump(mode="json", exclude_defaults=True)
        for axis, value in zip(self.axes, candidate, strict=True):
            own = {axis.key: value}
            layer = merged(
                layer,
                own if (axis.section, axis.key) == ("training", "learning_rate") else {axis.section: own},
            )
        return layer

    def layer(self) -> Layer:
        """Each candidate starts from the method's own schedules."""
        schedules = [
            schedule.model_dump(mode="json", exclude_defaults=True) for schedule in self.config.schedules
        ]
        for schedule in schedules:
            if self.method in schedule.get("methods", []):
                schedule["methods"] += self.candidates
        methods = {
            name: {"source": self.method} | self.settings(each) for name, each in self.candidates.items()
        }
        return {"methods": methods, "schedules": schedules, "select": {"methods": list(methods)}}


def _scores(results: list[Result]) -> np.ndarray:
    """One for each fold, seed and setting; none unless all were run, since a mean over fewer would differ."""
    if any(cell.problem for result in results for cell in result.planned):
        return np.empty(0)
    return np.concatenate([result.scores(summary_group([result])) for result in results])


def verdict(grid: Grid, results: list[Result]) -> str:
    scores = {name: _scores(own) for name, own in grouped(results, lambda result: result.cell.method).items()}
    ranking = sorted((name for name in scores if len(scores[name])), key=lambda name: -scores[name].mean())
    if not ranking:
        return "No candidate finished all its runs, so there is no winner."
    best = scores[ranking[0]]
    lines = [
        [
            *grid.candidates[name],
            f"{own.mean():.2f}",
            f"{(own - best).mean():+z.2f}",
            f"{(own > best).sum()} of {len(own)}",
        ]
        for name, own in zip(ranking, map(scores.__getitem__, ranking), strict=True)
    ]
    lines[0][-2:] = ["winner", ""]
    lines += [[*grid.candidates[name], "not run", "", ""] for name in scores if name not in ranking]
    metrics = " and ".join(dict.fromkeys(title_of(result.metric) for result in results))
    header = [*(axis.key for axis in grid.axes), metrics, "To the winner", "Runs ahead of it"]
    winner = grid.candidates[ranking[0]]
    warnings = [axis.edge_warning(value) for axis, value in zip(grid.axes, winner, strict=True)]
    parts = [
        f"{grid.method} on validation folds, the mean of {counted(len(best), 'run')}. No test result.",
        tabulate(lines, header, disable_numparse=True),
        "\n".join(f"Warning: {warning}" for warning in warnings if warning),
        "Keep these lines in your config file:",
        yaml.safe_dump(
            {"methods": {grid.method: grid.settings(winner)}}, allow_unicode=True, sort_keys=False
        ),
    ]
    return "\n\n".join(filter(None, parts))


def tuning_plan(
    user: Layer, texts: list[str], folds: list[int] | None, origin: str
) -> tuple[Grid, Plan, Layer]:
    """`user` selects the one method. The returned layer is the plan's."""
    user = merged({"seeds": [0], "select": {"experiments": [Accuracy.name]}}, user)
    with blaming(origin):
        config = load_config([user])
    grid = Grid(config, user["select"]["methods"][0], texts)
    folds = folds or [fold for fold in config.folds if fold is not None] or [0, 1, 2, 3]
    user = merged(
        user,
        grid.layer() | {"validation_fold": folds, "out": str(config.out / TUNING), "baselines": "trained"},
    )
    with blaming(f"{origin} or --grid" if origin else "--grid"):
        return grid, Plan(load_config([user])), user


def with_verdict(outcome: Outcome, grid: Grid, plan: Plan) -> Outcome:
    """In place of the call's tables."""
    if not outcome.printout:
        return outcome
    plan.reread()
    text = verdict(grid, results_of(plan.config.out, [recipe.cell for recipe in plan.own_recipes()]))
    return outcome.model_copy(update={"printout": text})

"""A grid of settings for one method, as a config in which each candidate is a method of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, Self

from otgm.config.layers import Layer, merged, setting_layer
from otgm.config.loading import source_file
from otgm.config.names import known
from otgm.config.schema import Config, Training
from otgm.errors import OtgmError
from otgm.plan.method_options import declared_options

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
        self.config, self.method = config, known("matching method", method, config.methods)
        source = source_file(config, self.method)
        if not source.is_file() or source.suffix.lower() != ".py":
            raise OtgmError(f"{source} is no Python file, so there is nothing to tune.")
        if not texts:
            raise OtgmError("The grid is empty. Give --grid KEY=A,B, such as --grid learning_rate=1e-3,3e-3.")
        options = declared_options(source)
        self.axes = [Axis.parse(text, None if options is None else list(options)) for text in texts]
        if len({(axis.section, axis.key) for axis in self.axes}) < len(self.axes):
            raise OtgmError("The grid names a key twice. Give all its values at once, as KEY=A,B.")
        if (count := prod(len(axis.values) for axis in self.axes)) > MOST_CANDIDATES:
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
            schedule["methods"] += list(self.candidates) * (self.method in schedule["methods"])
        methods = {
            name: {"source": self.method} | self.settings(each) for name, each in self.candidates.items()
        }
        return {"methods": methods, "schedules": schedules, "select": {"methods": list(methods)}}

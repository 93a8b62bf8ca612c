"""What was planned: a cell for each experiment, data set, method, setting and seed, kept in `cells.json`."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self, TypeVar

from otgm.errors import OtgmError
from otgm.store.files import FORMAT_VERSION, read_json, write_json

MANIFEST = "cells.json"
CLUSTERING_EXPERIMENTS = ("ari", "gwdr")

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Groups in the order of their first member, which is the order of the user's configuration."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


@dataclass(frozen=True)
class Cell:
    experiment: str
    dataset: str
    method: str
    seed: int
    folders: dict[str, str] = field(default_factory=dict)  # role -> path relative to the results folder
    problem: str | None = None  # why it was not run; its folders may then be stale
    variant: str = ""
    noise: float = 0.0
    noise_kind: str = ""
    beta: float | None = None
    backbone: str = ""
    training: dict[str, Any] = field(default_factory=dict)
    own: bool = False

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        return cls(**{each.name: content[each.name] for each in fields(cls) if each.name in content})

    @property
    def label(self) -> str:
        return f"{self.method} ({self.variant})" if self.variant else self.method

    @property
    def is_clustering(self) -> bool:
        return self.experiment in CLUSTERING_EXPERIMENTS

    @property
    def setting(self) -> str:
        """The noise rate and β in words, where the experiment sets them."""
        noise = [f"η = {self.noise:g}"] if self.noise or self.experiment == "noise" else []
        beta = [f"β = {self.beta:g}"] if self.beta is not None else []
        return ", ".join(noise + beta)


def over_seeds(cells: Iterable[Cell]) -> list[list[Cell]]:
    """Gather the cells that differ in their seed alone."""
    return list(grouped(cells, lambda c: (c.experiment, c.dataset, c.label, c.noise, c.beta)).values())


@dataclass(frozen=True)
class Manifest:
    preset: str
    cells: list[Cell]
    files: list[str]  # what the report wrote, so that the next one can remove what it no longer writes

    def save(self, out: Path) -> None:
        write_json(out / MANIFEST, {"format": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def load(cls, out: Path) -> Self:
        path = out / MANIFEST
        if not path.is_file():
            raise OtgmError(f"{out} is not a results folder: it has no {MANIFEST}. `otgm run` writes one.")
        try:
            content = read_json(path)
            if content["format"] != FORMAT_VERSION:
                raise ValueError(
                    f"its format is {content['format']}, and this version reads {FORMAT_VERSION}"
                )
            return cls(content["preset"], [Cell.from_dict(c) for c in content["cells"]], content["files"])
        except (ValueError, KeyError, TypeError) as error:
            raise OtgmError(f"{path} can't be read ({error}). `otgm run` writes it again.") from error

"""The unit of cached work: as it is planned, and as a stage gets it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from otgm.store.specs import Frozen, Spec
from otgm.store.watching import Watched

AnySpec = TypeVar("AnySpec", bound=Spec, covariant=True)


class Context(Frozen):
    """Where things lie, and how to run. None of it is in a run's key."""

    subject: str = ""  # names the step in messages
    loader: str | None = None  # the module that reads the data set
    source: Path | None = None  # a method's file
    weights: Path | None = None
    data_dir: Path | None = None
    table: Path | None = None
    matrix: Path | None = None
    labels: Path | None = None
    matchings: Path | None = None
    spare_dir: Path | None = None
    download: bool = False
    mirrors: Sequence[str] | None = None
    device: str = "cpu"
    checkpoint_seconds: float = 120

    @property
    def raw(self) -> list[Path]:
        """The places that raw data are read from. If one moves, they are read again."""
        return [
            path for path in (self.data_dir, self.table, self.matrix, self.labels, self.matchings) if path
        ]


@dataclass(frozen=True)
class Step:
    """One call of `otgm.stages.<stage>.run`. Folders are relative to the results folder."""

    spec: Spec
    folder: str
    inputs: dict[str, str]  # the folders of upstream steps, by role
    context: Context
    code: str | None  # the key of its code; None for a run of format 1, which has none
    job: str = ""  # `<rule>/<name>`

    @property
    def stage(self) -> str:
        return self.spec.stage


@dataclass(frozen=True)
class Work(Generic[AnySpec]):
    """A stage writes its files into `folder`. They hold no time, so that equal work gives equal bytes."""

    spec: AnySpec
    folder: Path
    inputs: dict[str, Path] = field(default_factory=dict)
    context: Context = field(default_factory=Context)
    watched: dict[str, Watched] = field(default_factory=dict)

    def watch(self, path: Path) -> None:
        """Call before reading a raw file or folder: an edit from then on makes the result stale."""
        if str(path) not in self.watched:
            self.watched[str(path)] = Watched.of(path)

"""The unit of cached work."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Step:
    """One call of `otgm.stages.<stage>.run`, which writes its files into `folder`.

    `run` may return a dict of facts (timings, counts), which is kept in the folder's `run.json`. The files
    themselves hold no time and no absolute path, so that equal work gives equal bytes.
    """

    stage: str
    folder: Path
    options: dict[str, Any] = field(default_factory=dict)  # all that decides the result
    inputs: dict[str, Path] = field(default_factory=dict)  # folders of upstream steps
    context: dict[str, Any] = field(default_factory=dict)  # where things lie; no part of the folder's name
    code: dict[str, str] = field(default_factory=dict)  # hash of each source file that the step depends on
    watched: list[Path] = field(default_factory=list)  # raw files and folders read; an edit re-runs the step


def steps_from_json(stored: list[dict[str, Any]]) -> list[Step]:
    """The inverse of writing each step's `vars` as JSON."""
    steps = [Step(**fields) for fields in stored]
    for step in steps:
        step.folder = Path(step.folder)
        step.inputs = {role: Path(folder) for role, folder in step.inputs.items()}
    return steps

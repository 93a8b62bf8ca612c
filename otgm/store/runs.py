"""Which steps are finished. A folder's `run.json` is written last, and says what its files were made from.

Snakemake's own records are not relied on: they can be deleted, and they know nothing of a truncated file.
"""

import json
import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from otgm.errors import OtgmError
from otgm.store.files import FORMAT_VERSION, file_hash, read_json, value_hash
from otgm.store.steps import Step

RECORD = "run.json"
PROBLEM = "problem.txt"


def fingerprint(path: Path) -> str:
    """A hash of the names, sizes and times of a raw file or of all files in a folder."""
    entries, waiting = [], [os.fspath(path)]
    while waiting:
        name = waiting.pop()
        try:
            status = os.stat(name)  # noqa: PTH116 (pathlib takes seconds on 70,000 files)
            if stat.S_ISDIR(status.st_mode):
                waiting += [entry.path for entry in os.scandir(name) if not entry.name.startswith(".")]
            else:
                entries.append((name, status.st_size, status.st_mtime_ns))
        except OSError:
            entries.append((name, -1, -1))
    return value_hash(sorted(entries))


def describe_file(path: Path) -> dict[str, Any]:
    status = path.stat()
    return {"bytes": status.st_size, "modified": status.st_mtime_ns, "sha256": file_hash(path)}


def _intact(path: Path, recorded: dict[str, Any]) -> bool:
    status = path.stat()
    untouched = status.st_mtime_ns == recorded["modified"]
    return status.st_size == recorded["bytes"] and (untouched or file_hash(path) == recorded["sha256"])


def read_record(folder: Path) -> dict[str, Any]:
    """The `run.json` of a folder that a user names, with its files checked."""
    try:
        record = read_json(folder / RECORD)
        _refuse_newer(record["format"], folder)
        damaged = [name for name, file in record["files"].items() if not _intact(folder / name, file)]
    except (OSError, json.JSONDecodeError, KeyError) as error:
        raise OtgmError(f"{folder} is no finished run or results folder ({error}).") from None
    if damaged and record["stage"] != "report":
        raise OtgmError(f"{folder / damaged[0]} is damaged. Run the workflow again to rebuild it.")
    return record


def _refuse_newer(version: int, folder: Path) -> None:
    if version > FORMAT_VERSION:
        raise OtgmError(f"{folder} was written by a newer otgm (format {version}). Upgrade otgm.")


class Runs:
    """The state on disk of a plan's steps. Answers are remembered until `forget`."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self.steps = {step.folder: step for step in steps}
        self._digests: dict[Path, str | None] = {}
        self._fingerprints: dict[str, str] = {}

    def forget(self, folder: Path) -> None:
        self._digests.pop(folder, None)

    def digest(self, folder: Path) -> str | None:
        """A hash of the step's files, if they are whole and were made from today's inputs; else None."""
        if folder not in self._digests:
            self._digests[folder] = self._verified_digest(self.steps[folder])
        return self._digests[folder]

    def basis(self, step: Step) -> str:
        """A hash of what the step is made from. Inputs count by content, not by when they were made."""
        return value_hash(
            [step.options, step.code, {role: self.digest(path) for role, path in step.inputs.items()}]
        )

    def _verified_digest(self, step: Step) -> str | None:
        try:
            record = read_json(step.folder / RECORD)
            version = record["format"]
        except (OSError, ValueError, KeyError, TypeError):
            return None
        _refuse_newer(version, step.folder)
        try:
            current = (
                record["basis"] == self.basis(step)
                and all(_intact(step.folder / name, recorded) for name, recorded in record["files"].items())
                and all(self._fingerprint(path) == recorded for path, recorded in record["watched"].items())
                and record["context"].get("raw") == step.context.get("raw")
            )
        except (OSError, KeyError):
            return None
        return (
            value_hash({name: file["sha256"] for name, file in record["files"].items()}) if current else None
        )

    def _fingerprint(self, path: str) -> str:
        if path not in self._fingerprints:
            self._fingerprints[path] = fingerprint(Path(path))
        return self._fingerprints[path]

    def problem(self, folder: Path) -> str | None:
        """Why the step has no result: the first failure on the way to it. None if it has one."""
        if self.digest(folder):
            return None
        step = self.steps[folder]
        if upstream := next(filter(None, map(self.problem, step.inputs.values())), None):
            return upstream
        if (folder / PROBLEM).exists() and (message := (folder / PROBLEM).read_text(encoding="utf-8")):
            return message
        subject = step.context["subject"]
        return f"{subject}: the {step.stage} job ended without a result (killed, or out of disk space?)."

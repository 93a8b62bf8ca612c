"""What a Snakemake job runs: `python -m otgm.stages.runner PLAN JOB`.

A step that fails leaves a `problem.txt` and the job goes on, so that the rest of the workflow finishes and
the tables can say what was not run. The workflow's exit status comes from the report.
"""

import importlib
import shutil
import sys
import time
import traceback
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from otgm.errors import OtgmError
from otgm.stages.provenance import provenance
from otgm.store.code import code_hashes
from otgm.store.files import FORMAT_VERSION, read_json, write_json, write_text
from otgm.store.runs import PROBLEM, RECORD, Runs, describe_file, fingerprint
from otgm.store.steps import Step, steps_from_json

STARTED = ".started"
TRACEBACK = "error.log"


def _perform(step: Step, basis: str) -> None:
    """Run the stage and record the result."""
    if step.code != code_hashes(step.stage, step.context.get("source")):
        raise OtgmError("Its code was edited while the workflow ran. Run it again.")
    stage = importlib.import_module(f"otgm.stages.{step.stage}")
    started = time.perf_counter()
    facts = stage.run(step) or {}
    seconds = time.perf_counter() - started
    names = facts.pop("files", None) or [path.name for path in step.folder.glob("[!.]*")]
    record = {
        "format": FORMAT_VERSION,
        "stage": step.stage,
        "options": step.options,
        "context": step.context,
        "code": step.code,
        "basis": basis,
        "watched": {str(path): fingerprint(path) for path in step.watched},
        "files": {name: describe_file(step.folder / name) for name in sorted(names)},
        "facts": facts,
        "seconds": seconds,
        "device": facts.pop("device", "cpu"),
        **provenance(),
    }
    write_json(step.folder / RECORD, record)


def _clear(folder: Path, basis: str) -> None:
    """Empty the folder, unless it holds an unfinished try at the same work, and so maybe a checkpoint."""
    started = folder / STARTED
    if folder.exists() and not (started.exists() and started.read_text() == basis):
        shutil.rmtree(folder)
    for leftover in [folder / PROBLEM, folder / TRACEBACK, *folder.glob(".partial-*")]:
        leftover.unlink(missing_ok=True)
    write_text(started, basis)


def _message(step: Step, error: BaseException) -> str:
    subject = step.context["subject"]
    if isinstance(error, OtgmError):
        return f"{subject}: {error}"
    if isinstance(error, OSError):
        return f"{subject}: {error.strerror or error} ({error.filename or step.folder})."
    write_text(step.folder / TRACEBACK, "".join(traceback.format_exception(error)))
    summary = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return f"{subject}: the {step.stage} stage raised {summary} (see runs/{step.stage}/*/{TRACEBACK})"


def _run_step(step: Step, runs: Runs) -> None:
    if not all(map(runs.digest, step.inputs.values())):
        return  # what is stored here stays, and counts again once the input is back
    step.folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(step.folder.with_name(f".{step.folder.name}.lock")):
        runs.forget(step.folder)  # another call may have finished it meanwhile
        if runs.digest(step.folder):
            return
        try:
            basis = runs.basis(step)
            _clear(step.folder, basis)
            _perform(step, basis)
            (step.folder / STARTED).unlink()
            print(f"done: {step.stage} {step.folder.name}", flush=True)
        except (Exception, SystemExit) as error:
            print(f"failed: {step.stage} {step.folder.name}", flush=True)
            write_text(step.folder / PROBLEM, _message(step, error))
        runs.forget(step.folder)


def _run_report(step: Step, runs: Runs) -> None:
    """The report lives in `out` itself, and is made whatever failed before it."""
    cells: list[dict[str, Any]] = []
    for cell in step.options["cells"]:
        problems = (runs.problem(step.folder / folder) for folder in cell["folders"].values())
        cells.append({**cell, "problem": next(filter(None, problems), None)})
    (step.folder / RECORD).unlink(missing_ok=True)
    _perform(replace(step, options={**step.options, "cells": cells}), runs.basis(step))


def run_steps(steps: Iterable[Step], runs: Runs) -> None:
    for step in steps:
        (_run_report if step.stage == "report" else _run_step)(step, runs)


def main(plan_file: str, job: str) -> None:
    plan = read_json(Path(plan_file))
    steps = steps_from_json(plan["steps"])
    try:
        run_steps([steps[number] for number in plan["jobs"][job]], Runs(steps))
    except (OtgmError, OSError) as error:
        sys.exit(f"otgm: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])

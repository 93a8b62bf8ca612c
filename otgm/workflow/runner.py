"""Run steps in this process. One that fails leaves a `problem.txt`, and the others go on."""

import importlib
import os
import platform
import resource
import runpy
import shutil
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from otgm.errors import OtgmError
from otgm.files import write_text
from otgm.helpers import lasting_imports
from otgm.locks import locked
from otgm.shipped import BUNDLE, PACKAGE
from otgm.stored_runs.freshness import PROBLEM, STARTED, Runs
from otgm.stored_runs.imports import is_installed
from otgm.stored_runs.kept_source import noting_imports
from otgm.stored_runs.keys import Code
from otgm.stored_runs.ledger import TUNING, Ledger
from otgm.stored_runs.records import RECORD, FileState, Provenance, Record
from otgm.stored_runs.specs import Facts
from otgm.stored_runs.stale_cells import stored_runs
from otgm.stored_runs.steps import Step, Work

DONE, FAILED = "done: ", "failed: "
_TRIES = 3  # a raw file that is saved while it is read is read again


@cache
def _stage(name: str, file: Path | None) -> Callable[[Work], Facts]:
    if file:
        return runpy.run_path(str(file))["run"]
    with lasting_imports():
        module = importlib.import_module(f"otgm.stages.{name}")
    return module.run


def _work(step: Step, runs: Runs, similar: Sequence[Work] = ()) -> Work:
    inputs = {role: runs.out / folder for role, folder in step.inputs.items()}
    return Work(step.spec, runs.out / step.folder, inputs, step.context, runs.ledger.places, similar)


def _similar(step: Step, runs: Runs) -> list[Work]:
    """Finished runs that differ from the step in their inputs alone, here and in `otgm tune`'s folder."""
    other = runs.out.parent if runs.out.name == TUNING else runs.out / TUNING
    ledgers = [runs.ledger, Ledger(other, runs.ledger.code)]
    similar = {}
    for source in (runs, *(stored_runs(ledger, ledger.recipes()) for ledger in ledgers)):
        for known in source.steps.values():
            same_name = Path(known.folder).stem == Path(step.folder).stem
            alike = same_name and (known.spec, known.code) == (step.spec, step.code)
            if alike and known.inputs and source.finished(known.folder):
                similar[source.out / known.folder] = _work(known, source)
    return list(similar.values())


def _perform(step: Step, runs: Runs, call: str, redo: bool) -> None:
    """Run the stage and record the result."""
    code, folder, basis = Code(), runs.out / step.folder, runs.basis(step)
    if step.code != code.key(step.stage, step.context):
        raise OtgmError("Its code was edited while the workflow ran. Run it again.")
    work = _work(step, runs, _similar(step, runs) if step.spec.reuses and not redo else ())
    stage = _stage(step.stage, step.context.stage_file)
    started = time.perf_counter()
    with noting_imports(step.context.source) as imported:
        facts = stage(work)
    seconds = time.perf_counter() - started
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    Record(
        stage=step.stage,
        options=step.spec.model_dump(mode="json"),
        context=step.context,
        code=code.hashes(step.stage, step.context),
        imported=imported,
        basis=basis,
        watched=work.watched,
        files={path.relative_to(folder).as_posix(): FileState.of(path) for path in files},
        parts=facts.parts,
        facts=facts.model_dump(exclude={"parts", "device"}),
        seconds=seconds,
        device=facts.device,
        call=call,
        **dict(provenance()),
    ).save(folder)


def _clear(folder: Path, basis: str) -> None:
    """Empty the folder, unless it holds an unfinished try at the same work, and so maybe a checkpoint."""
    started = folder / STARTED
    if folder.exists() and not (started.exists() and started.read_text() == basis):
        shutil.rmtree(folder)
    for leftover in [folder / PROBLEM, folder / TRACEBACK, folder / RECORD, *folder.glob(".partial-*")]:
        leftover.unlink(missing_ok=True)
    write_text(started, basis)


def _is_finished(step: Step, runs: Runs, call: str, redo: bool) -> bool:
    runs.forget(step.folder)
    record = runs.finished(step.folder)
    return record is not None and (not redo or record.call == call)


def run_step(step: Step, runs: Runs, call: str = "", redo: bool = False) -> None:
    """`redo` repeats a finished step, unless this same call made it."""
    if any(map(runs.flaw, step.inputs.values())) or _is_finished(step, runs, call, redo):
        return  # what is stored here stays, and counts again once a missing input is back
    folder = runs.out / step.folder
    try:
        with locked(folder, step.folder):
            for _ in range(_TRIES):
                if _is_finished(step, runs, call, redo):  # another call may have done it meanwhile
                    break
                _clear(folder, runs.basis(step))
                runs.forget(step.folder)
                _perform(step, runs, call, redo)
                (folder / STARTED).unlink()
            if not _is_finished(step, runs, call, redo):
                raise OtgmError(f"It was stale as soon as it was made, since {runs.flaw(step.folder)}.")
        print(f"{DONE}{step.stage} {folder.name}", file=sys.stderr, flush=True)
    except (Exception, SystemExit) as error:
        print(f"{FAILED}{step.stage} {folder.name}", file=sys.stderr, flush=True)
        message = explained(error, step, folder)
        write_text(folder / PROBLEM, message)
        print(message, flush=True)
        runs.forget(step.folder)


def run_steps(steps: Iterable[Step], runs: Runs) -> None:
    for step in steps:
        run_step(step, runs)


TRACEBACK = "error.log"


def _users_line(error: BaseException) -> str:
    """The deepest place in the traceback that is neither ours nor a library's."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if path.is_file() and not (is_installed(path) or path.is_relative_to(PACKAGE)):
            return f"{path}, line {frame.lineno}: {frame.line}"
    return ""


def explained(error: BaseException, step: Step, folder: Path) -> str:
    subject, place = (
        step.context.subject,
        _users_line(error) if step.context.source or step.context.stage_file else "",
    )
    if isinstance(error, OtgmError):
        return f"{subject}: {error}" + (f" At {place}" if place else "")
    if isinstance(error, OSError) and not place:
        return f"{subject}: {error.strerror or error} ({error.filename or folder})."
    write_text(folder / TRACEBACK, "".join(traceback.format_exception(error)))
    summary = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    where = f", at {place}" if place else ""
    return f"{subject}: the {step.stage} stage raised {summary}{where} (see {folder / TRACEBACK})"


LIBRARIES = ("otgm", "torch", "transformers", "numpy", "scipy", "numba", "scikit-learn", "pot", "snakemake")


@cache
def _installation() -> dict[str, Any]:
    commit = None
    if (BUNDLE / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(BUNDLE), "describe", "--always", "--dirty", "--exclude=*"]
        commit = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
        "commit": commit,
        "cpu": platform.machine(),
        "threads": int(os.environ.get("OMP_NUM_THREADS", os.cpu_count() or 1)),
    }


def provenance() -> Provenance:
    """Versions, commit and hardware, and the most memory that this job has held so far."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Provenance(
        **_installation(), peak_memory_mb=round(peak / (2**20 if sys.platform == "darwin" else 2**10))
    )

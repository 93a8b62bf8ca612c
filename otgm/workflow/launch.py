"""Start Snakemake on the shipped workflow, from any folder."""

import os
import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import yaml
from platformdirs import user_cache_path

from otgm.config.layers import Layer
from otgm.config.loading import USER_CACHE
from otgm.helpers import counted, grouped
from otgm.shipped import BUNDLE
from otgm.workflow.jobs import new_call
from otgm.workflow.lifetime import started
from otgm.workflow.outcome import CALL_VARIABLE, Outcome, concluded
from otgm.workflow.plan import Plan
from otgm.workflow.progress import follow


def _list_jobs(plan: Plan, command: list[str], environment: dict[str, str]) -> int:
    """Snakemake's own list runs to hundreds of lines, so it goes to a file."""
    with tempfile.NamedTemporaryFile(prefix="otgm-dry-run-", suffix=".txt", delete=False) as listing:
        status = subprocess.call(command, env=environment, stdout=listing, stderr=subprocess.STDOUT)
    for rule, steps in grouped(plan.unfinished, lambda step: step.job.partition("/")[0]).items():
        print(f"{rule}: {counted(len({step.job for step in steps}), 'job')}")
    print(f"{'Snakemake failed, and says why in' if status else 'Every job is listed in'} {listing.name}")
    return int(status != 0)


def _working_folder(out: Path, call: str, dry_run: bool) -> AbstractContextManager[str]:
    """For the settings and Snakemake's own records. Cluster workers read it, so it lies in `out`."""
    if dry_run:
        return tempfile.TemporaryDirectory()
    (out / "logs" / call).mkdir(parents=True)
    return nullcontext(str(out / "logs" / call))


def _can_write_in(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _cache_variables(working_folder: Path) -> dict[str, str]:
    """Snakemake stops if it cannot write in the user's cache, as in a container. Only its own cache moves."""
    if _can_write_in(user_cache_path("snakemake")):
        return {}
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return {
        "XDG_CACHE_HOME": str((USER_CACHE if _can_write_in(USER_CACHE) else working_folder) / "libraries"),
        "HF_HOME": os.environ.get("HF_HOME", str(usual / "huggingface")),
        "OTGM_CACHE": str(USER_CACHE),
    }


def launch(plan: Plan, user: Layer, arguments: list[str], dry_run: bool, quiet: bool) -> tuple[int, Outcome]:
    """`arguments` are Snakemake's. A `quiet` call shows its progress in place of Snakemake's output."""
    config, call = plan.config, new_call()
    with _working_folder(config.out, call, dry_run) as folder:
        settings = user | {"out": str(config.out), "data_dir": str(config.data_dir)}
        Path(folder, "config.yaml").write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
        command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(BUNDLE / "Snakefile")]
        command += ["--directory", folder, "--configfile", str(Path(folder, "config.yaml"))]
        if dry_run:
            command.append("--dry-run")
        command += arguments
        environment = (
            os.environ
            | _cache_variables(Path(folder))
            | {CALL_VARIABLE: f"{call} {'quiet' if quiet else ''}"}
        )
        if quiet and dry_run:
            return _list_jobs(plan, command, environment), Outcome()
        with started(command, environment, piped=quiet) as snakemake:
            log = Path(folder, "progress.log")
            last_lines = follow(snakemake.stderr, len(plan.unfinished), log) if quiet else ""
            status = snakemake.wait()
    outcome = Outcome.saved(config.out, call)
    if quiet and status and not (outcome and (outcome.problems or outcome.remark)):
        print(last_lines, file=sys.stderr)
    if quiet and not status and outcome is None:  # another call did the work meanwhile
        outcome = concluded(Plan(config))
    return int(status != 0), outcome or Outcome()

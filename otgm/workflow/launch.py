"""Start Snakemake on the shipped workflow, from any folder."""

import io
import os
import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager, nullcontext, redirect_stdout, suppress
from pathlib import Path

import yaml
from platformdirs import user_cache_path

from otgm.config.hardware import uses_gpu
from otgm.config.layers import Layer
from otgm.config.loading import USER_CACHE
from otgm.config.names import BACKBONE_TITLES
from otgm.helpers import counted, grouped
from otgm.shipped import BUNDLE
from otgm.stored_runs.committed import DATA_ROLES
from otgm.stored_runs.specs import FeaturesSpec, TrainSpec
from otgm.workflow.announcement import announcement
from otgm.workflow.arguments import snakemake_arguments
from otgm.workflow.baselines import refuse_other_data, with_committed_rivals
from otgm.workflow.jobs import new_call
from otgm.workflow.lifetime import started
from otgm.workflow.outcome import CALL_VARIABLE, Outcome, concluded
from otgm.workflow.plan import Plan
from otgm.workflow.progress import follow
from otgm.workflow.result_files import refuse_before_work, report_is_current
from otgm.workflow.runner import run_steps


def _try_backbones(plan: Plan) -> None:
    """Only loading tells whether a model of the hub exists and gives a feature map."""
    wanted = {
        (step.spec.backbone, step.context.weights, step.spec.resolution)
        for step in plan.unfinished
        if isinstance(step.spec, FeaturesSpec) or (isinstance(step.spec, TrainSpec) and step.spec.finetune)
    }
    for name, weights, resolution in wanted:
        if name not in BACKBONE_TITLES or resolution:
            from otgm.nn.backbones import load_backbone

            load_backbone(name, weights, resolution)


def _warn_of_slow_bfloat16(plan: Plan) -> None:
    if uses_gpu(plan.config) or not any(
        isinstance(step.spec, FeaturesSpec) and step.spec.precision == "bfloat16" for step in plan.unfinished
    ):
        return
    from otgm.nn.device import cpu_has_bfloat16

    if cpu_has_bfloat16() is False:
        print(
            "otgm: warning: this machine's CPU lacks instructions for bfloat16, so `precision: bfloat16` "
            "is likely to be slower than float32.",
            file=sys.stderr,
        )


def _check_data_of_baselines(plan: Plan) -> None:
    """Preparing takes seconds, and tells before any training whether the data are the committed run's."""
    cells = with_committed_rivals(plan.config, (recipe.cell for recipe in plan.recipes))
    if not cells:
        return
    plan.settle()
    with redirect_stdout(io.StringIO()):  # the jobs report any failure again
        run_steps([step for step in plan.unfinished if step.stage in ("fetch", *DATA_ROLES)], plan.runs)
    prepared = [
        cell
        for cell in cells
        if all(plan.runs.finished(cell.folders[r]) for r in DATA_ROLES if r in cell.folders)
    ]
    plan.reread()
    refuse_other_data(plan.config.out, prepared)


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


def run_workflow(
    plan: Plan, user: Layer, cores: int | None, dry_run: bool, extra: list[str]
) -> tuple[int, Outcome]:
    """The exit status, and what to show. `user` is the config less its preset; `extra` is for Snakemake."""
    config, call = plan.config, new_call()
    arguments = snakemake_arguments(config, cores, extra)
    refuse_before_work(plan)
    if not dry_run:
        _try_backbones(plan)
        _warn_of_slow_bfloat16(plan)
    quiet = not extra
    if quiet:
        print(announcement(plan), file=sys.stderr, flush=True)
        if report_is_current(plan) and not dry_run:
            with suppress(OSError):  # a finished folder may be read-only
                plan.settle()
            print("Nothing to be done.", file=sys.stderr)
            return 0, concluded(plan)
    if not dry_run:
        _check_data_of_baselines(plan)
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

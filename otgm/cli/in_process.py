"""Run the first stages of one data set without Snakemake, sharing the workflow's cache where there is one."""

from pathlib import Path

from otgm.config.loading import USER_CACHE
from otgm.config.schema import Config
from otgm.errors import OtgmError
from otgm.plan.planner import Planner
from otgm.stages.runner import run_steps
from otgm.store.code import Code
from otgm.store.runs import Runs


def prepared_folders(config: Config, for_audit: bool) -> dict[str, Path]:
    """The folder of each stage, for the one data set that the config selects. The audit needs features."""
    planner = Planner(config, [], Code(), paired=not for_audit)
    (dataset,) = planner.datasets
    if not planner.keypoint_sets:
        raise OtgmError(f"{dataset} has no keypoints.")
    out = config.out if (config.out / "runs").is_dir() else USER_CACHE / "work"
    steps = planner.behind(
        planner.features(dataset, config.backbone) if for_audit else planner.prepared(dataset)
    )
    runs = Runs(out, steps)
    run_steps(steps, runs)
    if problem := runs.problem(steps[-1].folder):
        raise OtgmError(problem)
    return {step.stage: out / step.folder for step in steps}

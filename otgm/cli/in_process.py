"""Run the first stages of one data set without Snakemake, sharing the workflow's cache where there is one."""

from pathlib import Path

from otgm.config.loading import USER_CACHE
from otgm.config.schema import Config
from otgm.errors import OtgmError
from otgm.plan.steps import Steps, has_keypoints
from otgm.stages.runner import run_steps
from otgm.store.runs import Runs


def prepared_folders(config: Config, with_features: bool) -> dict[str, Path]:
    """The folder of each stage, for the one data set that the config selects."""
    (dataset,) = config.select.datasets
    if not has_keypoints(config, dataset):
        raise OtgmError(f"{dataset} has no keypoints.")
    if not (config.out / "runs").is_dir():
        config = config.model_copy(update={"out": USER_CACHE / "work"})
    steps = Steps(config)
    last = steps.features(dataset) if with_features else steps.keypoint_set(dataset)
    runs = Runs(steps.by_folder.values())
    run_steps(runs.steps.values(), runs)
    if problem := runs.problem(last.folder):
        raise OtgmError(problem)
    return {step.stage: step.folder for step in runs.steps.values()}

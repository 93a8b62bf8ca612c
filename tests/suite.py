"""Small configs, and two ways to run them: in this process, and as a user would."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import yaml

from otgm.config.layers import as_layer, merged
from otgm.config.loading import load_config
from otgm.plan.plan import Plan
from otgm.stages.runner import run_steps

ROOT = Path(__file__).parents[1]
SMALL = {
    "download": False,
    "backbone": {"name": "tiny"},
    "training": {"steps": 20, "width": 16, "dropout": 0.1},
    "sweep_training": {"steps": 20, "width": 16},
    "seeds": [0],
    "select": {"experiments": ["accuracy"]},
}


def small(out, table=None, methods=("infonce",), **settings):
    """A quick config; `table` becomes the data set `own`."""
    layer = merged(SMALL, {"out": str(out), "select": {"methods": list(map(str, methods))}})
    if table:
        layer = merged(layer, {"datasets": {"own": {"table": str(table)}}, "select": {"datasets": ["own"]}})
    return merged(layer, settings)


def plan_of(layer):
    return Plan(load_config([as_layer(layer, Path.cwd())]))


def run_here(layer, report=False):
    plan = plan_of(layer)
    run_steps(
        [step for job in plan.jobs for step in job.steps if report or step.stage != "report"], plan.runs
    )
    return plan


def folders(plan, role):
    return [
        plan.config.out / cell["folders"][role]
        for cell in plan.report.options["cells"]
        if role in cell["folders"]
    ]


def pending(plan):
    return [step for job in plan.jobs for step in job.steps]


def accuracies(plan):
    """Percent of right keypoints, a number a cell."""
    scores = [pd.read_csv(folder / "scores.csv").sum() for folder in folders(plan, "score")]
    return [100 * score["correct"] / score["keypoints"] for score in scores]


def config_file(folder, layer):
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump(layer, allow_unicode=True), encoding="utf-8")
    return path


def command(*words, cwd, module="otgm", env=None, **keywords):
    return subprocess.run(
        [sys.executable, "-m", module, *map(str, words)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
        **keywords,
    )

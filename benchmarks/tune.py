"""Compare each method's candidate settings on validation folds: `python -m benchmarks.tune [GRID.yaml]`.

Fold k of the training images is scored with seed k, and no test image is read. The means go to
results/benchmarks/<grid>.csv. The data directory is $OTGM_DATA.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import pandas as pd

from otgm.config.layers import read_layer
from otgm.config.loading import load_config
from otgm.plan.plan import Plan
from otgm.stages.runner import run_steps

FOLDS = range(4)


def _fold_results(grid: Path, fold: int) -> pd.DataFrame:
    out = Path("results", "tuning", f"fold{fold}").resolve()
    candidates = read_layer(grid)
    only_these = {
        "validation_fold": fold,
        "seeds": [fold],
        "out": out,
        "select": {"methods": list(candidates["methods"])},
    }
    plan = Plan(load_config([candidates, only_these], str(grid)))
    run_steps([step for job in plan.jobs for step in job.steps], plan.runs)
    if problem := next(filter(None, map(plan.runs.problem, plan.report.inputs.values())), None):
        sys.exit(problem)
    return pd.read_csv(out / "matching.csv").query("group == 'all'")


def main(grid: Path) -> None:
    with ProcessPoolExecutor(min(len(FOLDS), os.cpu_count() or 1)) as pool:
        results = pd.concat(pool.map(partial(_fold_results, grid), FOLDS))
    means = results.pivot_table("accuracy", ["dataset", "method"], "noise", sort=False).add_prefix("noise_")
    means = means.assign(mean=means.mean(axis=1)).round(2)
    means.to_csv(Path("results", "benchmarks", f"{grid.stem}.csv"))
    print(means.to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("tuning.yaml")))

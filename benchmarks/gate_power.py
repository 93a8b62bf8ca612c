"""The false alarms of `otgm check`, and the smallest drops that it catches. docs/ci.md explains the rows.

python -m benchmarks.gate_power WORK   # train in the folder WORK, on Willow from $OTGM_DATA
python -m benchmarks.gate_power        # only the rows that come from results/measured/
"""

import os
import shutil
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from otgm.config.layers import as_layer
from otgm.config.loading import load_config
from otgm.gate.rule import judge_seeds
from otgm.gate.scores import Key, ScoresByKey, read_results
from otgm.tasks.matching import MATCHING
from otgm.workflow.plan import Plan
from otgm.workflow.runner import run_steps

RESULTS = Path(__file__).parents[1] / "results"
TABLE = RESULTS / "benchmarks" / "gate-power.csv"
SHORT = {
    "validation_fold": 0,
    "training": {"steps": 60, "width": 32},
    "select": {
        "datasets": ["willow"],
        "experiments": ["accuracy"],
        "methods": ["hungarian", "infonce", "common"],
    },
}
REFERENCE_SEEDS = [0, 1, 2]
NEW_SEEDS = list(range(100, 140))  # the rule's constants were chosen on seeds 0 to 42
AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
DROPS = np.arange(1, 401) * 0.05
CAUGHT = 0.9  # the share of the trials in which a drop must be caught

Trial = tuple[ScoresByKey, ScoresByKey]  # a run and its reference


def _train(out: Path, seeds: list[int]) -> None:
    config = load_config([as_layer(SHORT | {"out": str(out), "seeds": seeds}, Path.cwd())])
    plan = Plan(config)
    run_steps(plan.unfinished, plan.runs)
    cells = [recipe.cell for recipe in Plan(config).own_recipes()]
    if problems := [cell.problem for cell in cells if cell.problem]:
        raise SystemExit(problems[0])
    (out / "matching.csv").write_text(MATCHING.result_lines(MATCHING.results(out, cells)), encoding="utf-8")


def trained(out: Path, seeds: list[int], **environment: str) -> ScoresByKey:
    """In a new process, since torch reads its threads and its instruction set as it starts."""
    if not out.exists() and (first := out.with_name("pool") / "runs").exists():
        for stage in ("fetch", "prepare", "features"):
            shutil.copytree(first / stage, out / "runs" / stage)
    before = dict(os.environ)
    os.environ.update({"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"} | environment)
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        process.submit(_train, out, seeds).result()
    os.environ.clear()
    os.environ.update(before)
    return read_results(out / "matching.csv")


def taken(cells: ScoresByKey, seeds: Iterable[int], called: Iterable[int] | None = None) -> ScoresByKey:
    """Some seeds. Called by other seeds' numbers, they stand for runs that drifted as far as a new seed."""
    seeds = list(seeds)
    names = dict(zip(seeds if called is None else called, seeds, strict=True))
    return {
        key: replace(cell, by_seed={name: cell.by_seed[seed] for name, seed in names.items()})
        for key, cell in cells.items()
    }


def alarms(trials: list[Trial], drop: float = 0, hit: Callable[[Key], bool] = bool) -> int:
    def lowered(run: ScoresByKey) -> ScoresByKey:
        return {
            key: replace(
                cell, by_seed={seed: value - drop * hit(key) for seed, value in cell.by_seed.items()}
            )
            for key, cell in run.items()
        }

    return sum(bool(judge_seeds(lowered(run), reference, list(run)).findings) for run, reference in trials)


def row(scores: str, runs: str, trials: list[Trial], power: bool = True) -> dict[str, object]:
    damage: dict[str, Callable[[Key], bool]] = {
        "drop_in_one_score": lambda key: (key.method, key.measure) == ("common", "all"),
        "drop_in_trained_scores": lambda key: key.method not in ("hungarian", "rrwm"),
        "drop_in_all_scores": lambda key: True,
    }
    drops = {
        name: DROPS[
            bisect_left(DROPS, CAUGHT * len(trials), key=lambda drop: alarms(trials, drop, hit))
        ].round(2)
        for name, hit in damage.items()
        if power
    }
    counts = {"checked": len(trials[0][0]), "trials": len(trials), "false_alarms": alarms(trials)}
    return {"scores": scores, "runs": runs, **counts, **drops}


def short_rows(work: Path) -> Iterator[dict[str, object]]:
    pool = trained(work / "pool", REFERENCE_SEEDS + NEW_SEEDS)
    reference, twos = taken(pool, REFERENCE_SEEDS), np.reshape(NEW_SEEDS, (-1, 2))
    yield row("short", "2 new seeds", [(taken(pool, seeds), reference) for seeds in twos])
    yield row("short", "1 new seed", [(taken(pool, [seed]), reference) for seed in NEW_SEEDS])
    threads = [
        trained(work / f"threads-{count}", REFERENCE_SEEDS, OMP_NUM_THREADS=count, MKL_NUM_THREADS=count)
        for count in "234"
    ]
    yield row("short", "the same seeds on 2, 3 and 4 threads", [(run, reference) for run in threads])
    yield row(
        "short", "the same seeds with AVX2", [(trained(work / "avx2", REFERENCE_SEEDS, **AVX2), reference)]
    )

    random = np.random.default_rng(0)
    draws = [random.permutation(NEW_SEEDS) for _ in range(1000)]
    trials = [(taken(pool, seeds[:1]), taken(pool, seeds[1:3])) for seeds in draws]
    yield row("short", "1 new seed against 2, drawn at random", trials, power=False)
    for old, new in ((3, 3), (2, 2), (3, 1)):
        draws = [random.permutation(NEW_SEEDS) for _ in range(200)]
        trials = [(taken(pool, s[-new:], range(new)), taken(pool, s[:old], range(old))) for s in draws]
        yield row("short", f"{new} drifted against {old}, drawn at random", trials, power=False)


def measured_rows() -> Iterator[dict[str, object]]:
    matching = read_results(RESULTS / "measured" / "matching.csv")
    for dataset in ("willow", "lsp"):
        cells = {key: cell for key, cell in matching.items() if key[:2] == ("accuracy", dataset)}
        rotations = [[1, 2, 0], [2, 0, 1]]
        yield row(dataset, "the same seeds, repeated", [(cells, cells)])
        yield row(dataset, "3 drifted against 3", [(taken(cells, s, range(3)), cells) for s in rotations])
        yield row(dataset, "1 drifted against 3", [(taken(cells, [s], [0]), cells) for s in range(3)])
    held_out = [(taken(matching, [s]), taken(matching, sorted({0, 1, 2} - {s}))) for s in range(3)]
    yield row("all matching", "1 new seed against 2", held_out, power=False)


def main(work: Path | None = None) -> None:
    short = pd.DataFrame(short_rows(work)) if work else pd.read_csv(TABLE).query("scores == 'short'")
    table = pd.concat([short, pd.DataFrame(measured_rows())])
    table.to_csv(TABLE, index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main(*(Path(word).absolute() for word in sys.argv[1:]))

"""A fair race: each side runs at its fastest setting among those that reach the case's quality."""

import itertools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

RESULTS = Path(__file__).parents[1] / "results" / "benchmarks"
SIZES = [(8, 10), (8, 20), (512, 10), (512, 20)]  # batch × nodes
FEWEST_PROBLEMS = 128  # small batches are repeated, or their quality would be mostly chance
GOOD_QUALITY = 0.97
ROUNDS = 5
ROUND_SECONDS = 0.05
TIMING_NOISE = 1.4  # one call's time can be off by this factor


@dataclass(frozen=True)
class Solver:
    """`solve` takes a value from each axis of the grid as a keyword, and returns what the case scores.

    More of any of the `efforts`, such as iterations, takes longer. `choices` are the other axes.
    """

    name: str
    solve: Callable[..., Any]
    efforts: Mapping[str, Sequence[int]] = field(default_factory=dict)
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    solver: Solver
    effort: dict[str, int]
    choice: dict[str, Any]
    seconds: float = math.nan
    quality: float = math.nan

    @property
    def run(self) -> Callable[[], Any]:
        return partial(self.solver.solve, **self.choice, **self.effort)

    @property
    def setting(self) -> str:
        return " ".join(f"{axis}={value}" for axis, value in (self.choice | self.effort).items())

    @property
    def is_one_iteration(self) -> bool:
        return set(self.effort.values()) == {1}

    def costs_at_least(self, other: "Trial") -> bool:
        same_line = self.solver is other.solver and self.choice == other.choice
        return same_line and all(self.effort[axis] >= other.effort[axis] for axis in self.effort)


def cpu_seconds(work: Callable[[], Any]) -> float:
    """The shortest of as many calls as fit in a round. CPU time, so that other jobs matter less."""
    times: list[float] = []
    while sum(times) < ROUND_SECONDS:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def _points(axes: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def search(solvers: Sequence[Solver], quality: Callable[[Any], float], bar: float) -> list[Trial]:
    """Try the grid, cheapest first. Skip what must take longer than a setting that has reached the bar."""
    grid = [Trial(s, effort, c) for s in solvers for effort in _points(s.efforts) for c in _points(s.choices)]
    for solver in solvers:
        if solver.efforts or solver.choices:  # a first call may compile or import
            next(trial for trial in grid if trial.solver is solver).run()
    tried: list[Trial] = []
    for trial in sorted(grid, key=lambda trial: math.prod(trial.effort.values())):
        fastest = min((t.seconds for t in tried if t.quality >= bar), default=math.inf)
        ends = (t for t in tried if t.quality >= bar or t.seconds > TIMING_NOISE * fastest)
        if not any(map(trial.costs_at_least, ends)):
            start = time.process_time()
            answer = trial.run()
            tried.append(replace(trial, seconds=time.process_time() - start, quality=quality(answer)))
    return tried


def winner(tried: list[Trial], bar: float) -> Trial:
    """The fastest trial that reaches the bar, or the best if none does."""
    good = [trial for trial in tried if trial.quality >= bar]
    if not good:
        return max(tried, key=lambda trial: np.nan_to_num(trial.quality, nan=-math.inf))
    fastest = min(trial.seconds for trial in good)
    close = [trial for trial in good if trial.seconds <= TIMING_NOISE * fastest]
    return min(close, key=lambda trial: min(trial.seconds, cpu_seconds(trial.run))) if close[1:] else close[0]


def compare(
    ours: Solver, peers: Sequence[Solver], quality: Callable[[Any], float], bar: float = GOOD_QUALITY
) -> dict:
    """A row of speed.csv. It has times only if both sides reach the bar, and neither with one iteration."""
    tried = {"ours": search([ours], quality, bar), "peer": search(peers, quality, bar)}
    best = {side: winner(trials, bar) for side, trials in tried.items()}
    row: dict[str, Any] = {"peer": best["peer"].solver.name, "bar": bar}
    for side, trial in best.items():
        row |= {f"{side}_setting": trial.setting, f"{side}_quality": trial.quality}
    if missed := [side for side, trial in best.items() if not trial.quality >= bar]:
        return row | {"note": f"no ratio: below the bar ({', '.join(missed)})"}
    if any(t.is_one_iteration and t.quality >= bar for trials in tried.values() for t in trials):
        return row | {"note": "no ratio: one iteration reaches the bar"}
    # Taking turns spreads any change of the machine's speed over both.
    rounds: list[list[float]] = []
    while len(rounds) < ROUNDS and np.sum(rounds) < 2:
        rounds.append([cpu_seconds(trial.run) for trial in best.values()])
    return row | dict(zip(("ours_s", "peer_s"), np.min(rounds, axis=0), strict=True))


def compare_in_batches(
    batches: Sequence[Sequence[Any]],
    ours: Solver,
    peers: Sequence[Solver],
    quality: Callable[[list], float],
    bar: float = GOOD_QUALITY,
) -> dict:
    """`compare` for solvers of one batch. `quality` gets the list of answers, and times are per batch."""

    def on_all(solver: Solver) -> Solver:
        return replace(solver, solve=lambda **setting: [solver.solve(*batch, **setting) for batch in batches])

    row = compare(on_all(ours), [on_all(peer) for peer in peers], quality, bar)
    return row | {column: row[column] / len(batches) for column in ("ours_s", "peer_s") if column in row}


def not_run(reason: str) -> dict:
    return {"note": f"not run: {reason}"}

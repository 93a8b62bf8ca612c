"""Each seed's scores, read from the result files. People may have edited them, or saved them again."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from otgm.data.user_csv import numbers_or_nan, parse_numbers, read_rows, read_table
from otgm.errors import OtgmError
from otgm.escaping import from_csv_text
from otgm.experiments import experiments, tasks
from otgm.tasks import Task

CONDITIONS = ("pairs_hash", "backbone", "budget", "noise_kind")
_ROWS_TO_A_HEADER = 100  # at most, after a title and empty rows
_NO_TASK = Task()
_NOT_OF_A_COUNT = re.compile(r"[.,]0?0$|\D")  # what a spreadsheet adds to a whole number: 1,040.00


class Key(NamedTuple):
    """Numbers are in one spelling, and what doesn't apply to an experiment is empty."""

    experiment: str
    dataset: str
    method: str
    noise: str
    beta: str
    affinity: str  # the task's `variant_column`
    n: str  # its `setting_column`
    measure: str  # a metric, or a group of test pairs

    @property
    def row(self) -> "Key":
        """What the measures of the same trainings share."""
        return self._replace(measure="")

    @property
    def task(self) -> Task:
        """A bare one for an unknown experiment, which the check refuses before it judges."""
        known = experiments()
        return known[self.experiment].task if self.experiment in known else _NO_TASK

    @property
    def is_main(self) -> bool:
        """Not one of a part of the test pairs."""
        return self.task.gated_measures is None or self.measure == self.task.gated_measures[0]


@dataclass(frozen=True)
class Scores:
    """One score, for each of its seeds. Its conditions are empty where they are unknown."""

    by_seed: dict[float, float]  # NaN for a seed that has the row's other measures, but not this one
    pairs_hash: str = ""
    backbone: str = ""
    budget: str = ""
    noise_kind: str = ""
    pairs: float = math.inf  # how many test pairs it rests on, where the result file says so

    @property
    def values(self) -> np.ndarray:
        return np.array(list(self.by_seed.values()))

    @property
    def mean(self) -> float:
        return float(self.values.mean())


ScoresByKey = dict[Key, Scores]


def spelled(number: float | None) -> str:
    """As a key holds it."""
    return "" if number is None or np.isnan(number) else f"{number:zg}"


def keys_of(lines: pd.DataFrame, path: Path) -> list[Key]:
    keys = lines.reindex(columns=list(Key._fields), fill_value="")
    for column in ("noise", "beta", "n"):
        keys[column] = list(map(spelled, numbers_or_nan(keys, column, path)))
    for column in ("experiment", "affinity", "measure"):
        keys[column] = keys[column].map(str.casefold)
    return [Key(*(normalize("NFC", from_csv_text(text)) for text in line)) for line in keys.to_numpy()]


def task_of_file(path: Path) -> Task:
    """By its columns, as a copy may have any name."""
    rows = [set(map(str.casefold, cells)) for _, cells in read_rows(path)[:_ROWS_TO_A_HEADER]] or [set()]

    def fit(task: Task) -> tuple[int, bool, int]:
        lacking = min(len(set(task.columns) - row) for row in rows)
        return -lacking, path.name == task.result_file, len(task.columns)

    return max(tasks().values(), key=fit)


def read_results(path: Path) -> ScoresByKey:
    """From a task's result file. Each experiment is held to its own metric."""
    rows, task = read_rows(path), task_of_file(path)
    if rows and {"experiment", "seed"} <= set(map(str.casefold, rows[-1][1])):  # a header alone: nothing ran
        return {}
    held = {name: task.gated_column(each.metric) for name, each in experiments().items() if each.task is task}
    lines = read_table(path, task.columns, [*CONDITIONS, "pairs", *set(held.values()) - set(task.columns)])
    slots = {task.variant_column: "affinity", task.setting_column: "n", task.measure_column: "measure"}
    lines = lines.rename(columns=slots)
    scores: ScoresByKey = {}
    for experiment, own in lines.groupby(lines["experiment"].str.casefold(), sort=False):
        column = held.get(str(experiment), task.columns[-1])
        if column not in own:
            raise OtgmError(f"{path} has no column {column}, to which the experiment {experiment} is held.")
        for gated in task.gated_lines(own, column, path):
            scores |= scores_of(gated, column, path)
    return scores


def scores_of(lines: pd.DataFrame, column: str, path: Path) -> ScoresByKey:
    """From a line for each score and seed. A lost or mistyped line is a NaN, and not one seed fewer."""
    values: dict[Key, dict[float, float]] = defaultdict(dict)
    conditions: dict[Key, list[np.ndarray]] = defaultdict(list)
    seeds: dict[Key, set[float]] = defaultdict(set)
    keys = keys_of(lines, path)
    for line, key, seed, value, condition in zip(
        lines.index,
        keys,
        parse_numbers(lines["seed"].items(), path, "seed"),
        numbers_or_nan(lines, column, path),
        lines.reindex(columns=list(CONDITIONS), fill_value="").to_numpy(),
        strict=True,
    ):
        if abs(value) > 100:
            raise OtgmError(f"{path}, line {line}: {column} is {value:g}, but scores are percentages.")
        if not np.array_equal(values[key].setdefault(seed, value), value, equal_nan=True):
            raise OtgmError(
                f"{path}, line {line}: an earlier line has another {column} for this score and seed."
            )
        conditions[key].append(condition)
        seeds[key.row].add(seed)

    pairs = dict(zip(keys, lines["pairs"], strict=True)) if "pairs" in lines else {}
    scores = {}
    for key, by_seed in values.items():
        if key.task.gated_measures is None or key.measure in key.task.gated_measures:
            hashes, backbones, budgets, kinds = map(_distinct, zip(*conditions[key], strict=True))
            scores[key] = Scores(
                {seed: by_seed.get(seed, np.nan) for seed in sorted(seeds[key.row])},
                " ".join(_distinct(map(str.lower, hashes))),
                " and ".join(backbones),
                " and ".join(budgets),
                " and ".join(kinds) if key.noise not in ("", "0") else "",
                int(_NOT_OF_A_COUNT.sub("", pairs.get(key, "")) or 0) or math.inf,
            )
    return scores


def _distinct(texts: Iterable[str]) -> list[str]:
    return sorted({" ".join(from_csv_text(text).split()) for text in texts if text})

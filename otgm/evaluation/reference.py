"""Means over seeds, read from result files or kept as a reference. People may have edited either."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from otgm.data.user_csv import parse_numbers, read_rows, read_table
from otgm.errors import OtgmError
from otgm.evaluation.long_form import CLUSTERING_COLUMNS, DIGITS, MATCHING_COLUMNS
from otgm.evaluation.pair_lists import SUMMARY_GROUPS
from otgm.store.cells import CLUSTERING_EXPERIMENTS
from otgm.store.escaping import csv_rows, from_csv_text
from otgm.store.files import FORMAT_VERSION, write_text

_NOT_A_NUMBER = re.compile(r"|[+-]?(nan|inf(inity)?)|#?n/?a", re.IGNORECASE)


class Key(NamedTuple):
    """Numbers are in one spelling, and what doesn't apply to an experiment is empty."""

    experiment: str
    dataset: str
    method: str
    noise: str
    beta: str
    affinity: str
    n: str
    measure: str  # `all`, a level of difficulty, or a clustering metric


@dataclass(frozen=True)
class Measured:
    mean: float  # NaN if any seed's value is, or is missing
    deviation: float  # NaN with one seed
    seeds: int
    pairs_hash: str  # empty where unknown


Means = dict[Key, Measured]
_REFERENCE_COLUMNS = ["format", *Key._fields, "mean", "deviation", "seeds", "pairs_hash"]


def _numbers(lines: pd.DataFrame, column: str, path: Path) -> pd.Series:
    """NaN where a field is empty or says so."""
    given = {
        line: text
        for line, text in zip(lines.index, lines[column], strict=True)
        if not _NOT_A_NUMBER.fullmatch(text)
    }
    return pd.Series(parse_numbers(given.items(), path, column), list(given)).reindex(lines.index)


def _keys(lines: pd.DataFrame, path: Path) -> list[Key]:
    keys = lines.reindex(columns=list(Key._fields), fill_value="")
    for column in ("noise", "beta", "n"):
        keys[column] = ["" if np.isnan(number) else f"{number:zg}" for number in _numbers(keys, column, path)]
    for column in ("experiment", "affinity", "measure"):
        keys[column] = keys[column].map(str.casefold)
    return [Key(*(normalize("NFC", from_csv_text(text)) for text in line)) for line in keys.to_numpy()]


def holds_clustering(path: Path) -> bool:
    """By its columns, as a copy may have any name."""
    return any({"affinity", "metric"} <= set(map(str.casefold, cells)) for _, cells in read_rows(path))


def read_results(path: Path) -> Means:
    """From matching.csv or clustering.csv."""
    rows = read_rows(path)
    if rows and {"experiment", "seed"} <= set(map(str.casefold, rows[-1][1])):  # a header alone: nothing ran
        return {}
    if holds_clustering(path):
        lines, column = read_table(path, CLUSTERING_COLUMNS).rename(columns={"metric": "measure"}), "value"
    else:
        lines = read_table(path, [name for name in MATCHING_COLUMNS if name != "pairs"], ["pairs_hash", "f1"])
        if "f1" in lines:  # on whole graphs the recall alone would reward matching everything
            whole = lines["experiment"].str.casefold().str.startswith("partial")
            lines["accuracy"] = lines["f1"].where(whole, lines["accuracy"])
        lines, column = lines.rename(columns={"group": "measure"}), "accuracy"

    values: dict[Key, dict[float, float]] = defaultdict(dict)
    hashes: dict[Key, set[str]] = defaultdict(set)
    seeds = parse_numbers(zip(lines.index, lines["seed"], strict=True), path, "seed")
    scores = _numbers(lines, column, path)
    for line, key, seed, value in zip(lines.index, _keys(lines, path), seeds, scores, strict=True):
        if abs(value) > 100:
            raise OtgmError(f"{path}, line {line}: {column} is {value:g}, but scores are percentages.")
        if not np.array_equal(values[key].setdefault(seed, value), value, equal_nan=True):
            raise OtgmError(
                f"{path}, line {line}: an earlier line has another {column} for this cell and seed."
            )
        if "pairs_hash" in lines and (pairs_hash := str(lines.at[line, "pairs_hash"]).lower()):
            hashes[key].add(pairs_hash)

    return _means(values, hashes)


def _means(values: dict[Key, dict[float, float]], hashes: dict[Key, set[str]]) -> Means:
    """A seed that has some of a run's scores must have all: a lost or mistyped line is not one seed fewer."""
    seeds: dict[Key, set[float]] = defaultdict(set)
    for key, by_seed in values.items():
        seeds[key._replace(measure="")].update(by_seed)
    means = {}
    for key, by_seed in values.items():
        if key.experiment not in CLUSTERING_EXPERIMENTS and key.measure not in SUMMARY_GROUPS:
            continue  # single classes vary too much to gate on
        own = np.array([by_seed.get(seed, np.nan) for seed in sorted(seeds[key._replace(measure="")])])
        deviation = own.std(ddof=1) if len(own) > 1 else np.nan
        means[key] = Measured(float(own.mean()), float(deviation), len(own), " ".join(sorted(hashes[key])))
    return means


def read_reference(path: Path) -> Means:
    lines = read_table(path, _REFERENCE_COLUMNS)
    formats, means, seeds = (
        parse_numbers(zip(lines.index, lines[column], strict=True), path, column)
        for column in ("format", "mean", "seeds")
    )
    deviations = _numbers(lines, "deviation", path).to_numpy()
    reference: Means = {}
    for i, (line, key) in enumerate(zip(lines.index, _keys(lines, path), strict=True)):
        if formats[i] != FORMAT_VERSION:
            raise OtgmError(
                f"{path}, line {line}: the format is {formats[i]:g}; this version reads {FORMAT_VERSION}."
            )
        if seeds[i] < 1 or deviations[i] < 0:
            raise OtgmError(f"{path}, line {line}: seeds must be 1 or more, and deviation 0 or more.")
        if key in reference:
            raise OtgmError(f"{path}, line {line}: an earlier line has the same cell.")
        reference[key] = Measured(means[i], deviations[i], int(seeds[i]), lines["pairs_hash"].iloc[i].lower())
    return reference


def write_reference(path: Path, reference: Means) -> None:
    def rounded(number: float) -> float | None:
        return None if np.isnan(number) else round(float(number), DIGITS)

    lines = [
        [FORMAT_VERSION, *key, rounded(cell.mean), rounded(cell.deviation), cell.seeds, cell.pairs_hash]
        for key, cell in sorted(reference.items(), key=lambda item: item[0])
    ]
    try:
        write_text(path, csv_rows([_REFERENCE_COLUMNS, *lines]))
    except OSError as error:
        raise OtgmError(
            f"{path} cannot be written: {error.strerror}. Choose another with --reference."
        ) from error

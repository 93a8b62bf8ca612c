"""Matchings that other code made of the exported pairs. docs/extending.md describes the file."""

from pathlib import Path

import numpy as np
import pandas as pd

from otgm.data.prepared import FrozenPairs
from otgm.data.user_csv import name_key, parse_numbers, read_table
from otgm.errors import OtgmError
from otgm.files import read_json

COLUMNS = ("dataset", "pairs_hash", "pair", "source", "target")
UNMATCHED = -1


def read_matchings(path: Path, prepared: Path) -> np.ndarray:
    """For each source point of the frozen pairs, the position of its match among the targets, or -1."""
    summary, offsets = read_json(prepared / "summary.json"), FrozenPairs.load(prepared / "test.npz").offsets
    table = _rows_of(read_table(path, COLUMNS), summary["dataset"], summary["pairs_hash"], path)
    sizes = np.diff(offsets)
    pair = _positions(table["pair"], 0, np.full(len(table), len(sizes)), path)
    source = _positions(table["source"], 0, sizes[pair], path)
    is_blank = table["target"].str.casefold().isin(("", "na", "nan"))  # as pandas, R and NumPy write it
    target = _positions(table["target"].mask(is_blank, str(UNMATCHED)), UNMATCHED, sizes[pair], path)
    for column, positions in ("source", source), ("target", target):
        twice = pd.DataFrame({"pair": pair, "point": positions}).duplicated() & (positions != UNMATCHED)
        if twice.any():
            row = twice.idxmax()
            raise OtgmError(
                f"{path}, line {table.index[row]}: {column} {positions[row]} of pair {pair[row]} "
                "is used twice."
            )
    # Unmatched points are listed too, so that a lost or mistyped row never passes for a wrong match.
    listed = np.bincount(pair, minlength=len(sizes))
    short = np.flatnonzero(listed < sizes)
    if len(short):
        raise OtgmError(
            f"{path} lacks rows for {len(short)} of the {len(sizes)} pairs of {summary['dataset']}: pair "
            f"{short[0]} has {listed[short[0]]} of its {sizes[short[0]]} source points. Give a point "
            f"without a match the target {UNMATCHED}."
        )
    matching = np.full(offsets[-1], UNMATCHED)
    matching[offsets[pair] + source] = target
    return matching


def _rows_of(table: pd.DataFrame, dataset: str, pairs_hash: str, path: Path) -> pd.DataFrame:
    unnamed = table["dataset"] == ""
    if unnamed.any():
        raise OtgmError(f"{path}, line {unnamed.idxmax()}: dataset is empty.")
    spellings = [name for name in table["dataset"].unique() if name_key(name) == name_key(dataset)]
    rows = table[table["dataset"].isin(spellings)]
    if rows.empty:
        others = ", ".join(table["dataset"].str.normalize("NFC").unique()[:10])
        raise OtgmError(f"{path} has no rows for the data set {dataset}, only for {others}.")
    stale = rows["pairs_hash"].str.casefold() != pairs_hash
    if stale.any():
        line = stale.idxmax()
        raise OtgmError(
            f"{path}, line {line}: pairs_hash is {rows.at[line, 'pairs_hash']!r}, but the pairs of {dataset} "
            f"have {pairs_hash!r}. Export them again, with this run's settings."
        )
    return rows


def _positions(cells: pd.Series, lowest: int, limits: np.ndarray, path: Path) -> np.ndarray:
    numbers = parse_numbers(cells.items(), path, str(cells.name))
    wrong = (numbers < lowest) | (numbers >= limits) | (numbers % 1 != 0)
    if wrong.any():
        row = wrong.argmax()
        raise OtgmError(
            f"{path}, line {cells.index[row]}: {cells.name} is {cells.iloc[row]!r}, but must be a whole "
            f"number from {lowest} to {limits[row] - 1}."
        )
    return numbers.astype(np.int64)

"""Frozen pairs out to other code, and its matchings back. docs/exchange.md describes both formats."""

import csv
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image
from tqdm import tqdm

from otgm.data.prepared import FrozenPairs, TrainingSet, write_csv
from otgm.data.user_csv import parse_numbers, read_table
from otgm.errors import OtgmError
from otgm.store.escaping import csv_text
from otgm.store.files import read_json, write_json

COLUMNS = ("dataset", "pairs_hash", "pair", "source", "target")
UNMATCHED = -1


def export_pairs(prepared: Path, out: Path) -> None:
    """Write the test pairs without their labels, and the labelled training data, into a new folder."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise OtgmError(f"{out} exists and is not an empty folder. Choose another, or remove it.")
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=out.parent) as scratch:
        folder = Path(scratch) / "export"
        _export_objects(prepared, folder)
        _export_test(prepared, folder)
        _export_training(prepared, folder)
        folder.replace(out)


def _export_objects(prepared: Path, folder: Path) -> None:
    (folder / "images").mkdir(parents=True)
    crops = np.load(prepared / "crops.npy", mmap_mode="r")
    for row, crop in enumerate(tqdm(crops, desc="images", mininterval=5, delay=5)):
        Image.fromarray(crop).save(folder / "images" / f"{row}.png", compress_level=1)
    with (prepared / "objects.csv").open(encoding="utf-8", newline="") as stream:
        rows = (
            (row, f"images/{row}.png", csv_text(item["name"]), csv_text(item["category"]), item["split"])
            for row, item in enumerate(csv.DictReader(stream))
        )
        write_csv(folder / "objects.csv", ("object", "image", "name", "category", "split"), rows)


def _export_test(prepared: Path, folder: Path) -> None:
    summary, frozen = read_json(prepared / "summary.json"), FrozenPairs.load(prepared / "test.npz")
    write_json(folder / "summary.json", summary)
    pairs = enumerate(zip(frozen.source, frozen.target, np.diff(frozen.offsets), strict=True))
    write_csv(
        folder / "pairs.csv",
        ("dataset", "pairs_hash", "pair", "source_object", "target_object", "keypoints"),
        ((summary["dataset"], summary["pairs_hash"], pair, *row) for pair, row in pairs),
    )

    def points() -> Iterator[tuple]:
        for pair, (start, stop) in enumerate(pairwise(frozen.offsets)):
            for side, positions in ("source", frozen.source_points), ("target", frozen.target_points):
                yield from ((pair, side, point, *xy) for point, xy in enumerate(positions[start:stop]))

    write_csv(folder / "points.csv", ("pair", "side", "point", "x", "y"), points())


def _export_training(prepared: Path, folder: Path) -> None:
    training = TrainingSet.load(prepared / "train.npz")
    owners = np.repeat(training.objects, np.diff(training.offsets))
    rows = zip(owners, training.labels, *training.points.T, strict=True)
    write_csv(folder / "train_points.csv", ("object", "label", "x", "y"), rows)
    pairs = training.objects[training.pairs].tolist()
    write_csv(folder / "train_pairs.csv", ("source_object", "target_object"), pairs)


def read_matchings(path: Path, prepared: Path) -> np.ndarray:
    """For each source point of the frozen pairs, the position of its match among the targets, or -1."""
    summary, offsets = read_json(prepared / "summary.json"), FrozenPairs.load(prepared / "test.npz").offsets
    table = _rows_of(read_table(path, COLUMNS), summary["dataset"], summary["pairs_hash"], path)
    sizes = np.diff(offsets)
    pair = _positions(table["pair"], 0, np.full(len(table), len(sizes)), path)
    source = _positions(table["source"], 0, sizes[pair], path)
    target = _positions(table["target"].replace("", str(UNMATCHED)), UNMATCHED, sizes[pair], path)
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
    if len(short := np.flatnonzero(listed < sizes)):
        raise OtgmError(
            f"{path} lacks rows for {len(short)} of the {len(sizes)} pairs of {summary['dataset']}: pair "
            f"{short[0]} has {listed[short[0]]} of its {sizes[short[0]]} source points. Give a point "
            f"without a match the target {UNMATCHED}."
        )
    matching = np.full(offsets[-1], UNMATCHED)
    matching[offsets[pair] + source] = target
    return matching


def _rows_of(table: pd.DataFrame, dataset: str, pairs_hash: str, path: Path) -> pd.DataFrame:
    if (unnamed := table["dataset"] == "").any():
        raise OtgmError(f"{path}, line {unnamed.idxmax()}: dataset is empty.")
    rows = table[table["dataset"].str.casefold() == dataset.casefold()]
    if rows.empty:
        others = ", ".join(table["dataset"].unique()[:10])
        raise OtgmError(f"{path} has no rows for the data set {dataset}, only for {others}.")
    if (stale := rows["pairs_hash"].str.casefold() != pairs_hash).any():
        line = stale.idxmax()
        raise OtgmError(
            f"{path}, line {line}: pairs_hash is {rows.at[line, 'pairs_hash']!r}, but the pairs of {dataset} "
            f"have {pairs_hash!r}. Export them again, with this run's settings."
        )
    return rows


def _positions(cells: pd.Series, lowest: int, limits: np.ndarray, path: Path) -> np.ndarray:
    numbers = parse_numbers(cells.items(), path, str(cells.name))
    if (wrong := (numbers < lowest) | (numbers >= limits) | (numbers % 1 != 0)).any():
        row = wrong.argmax()
        raise OtgmError(
            f"{path}, line {cells.index[row]}: {cells.name} is {cells.iloc[row]!r}, but must be a whole "
            f"number from {lowest} to {limits[row] - 1}."
        )
    return numbers.astype(np.int64)

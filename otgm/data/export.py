"""Frozen pairs and training data, written out for other code. docs/extending.md describes the files."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from tqdm import tqdm

from otgm.data.prepared import FrozenPairs, TrainingSet, read_text_table, write_csv
from otgm.errors import OtgmError
from otgm.files import read_json, write_json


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
    objects = read_text_table(prepared / "objects.csv")[["name", "category", "split"]].to_numpy()
    rows = ((row, f"images/{row}.png", *texts) for row, texts in enumerate(objects))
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

"""Make a results folder the committed run: `python -m benchmarks.publish_run results/full`.

It replaces results/measured/ and the folder's reference. No image, label or weight leaves the folder.
"""

import io
import json
import shutil
import sys
import tarfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from otgm.data.landmarks import LandmarkSet
from otgm.data.prepared import FrozenPairs
from otgm.gate.check import REFERENCES, check
from otgm.placement.scoring import object_size
from otgm.stored_runs.committed import ARCHIVE, BRIGHTNESS, DATA_ROLES, brightness
from otgm.stored_runs.ledger import MANIFEST, Manifest
from otgm.stored_runs.records import FORMAT, PLACES, RECORD
from otgm.stored_runs.stale_cells import stored_recipes

Files = Iterator[tuple[str, bytes]]
_READ_ROLES = (*DATA_ROLES, "train", "reject", "predict", "score", "place", "cluster")
_AS_THEY_ARE = ("scores.csv", "pairs.csv", "summary.json")
_SHOWING_IMAGES = ("matches-", "prototypes-mnist", "prototypes-fashion", "prototypes-coil")


def _npz(**arrays: np.ndarray) -> bytes:
    stream = io.BytesIO()
    np.savez(stream, allow_pickle=False, **arrays)
    return stream.getvalue()


def _record(folder: Path, role: str) -> bytes:
    """Without the paths of this machine."""
    content = json.loads((folder / RECORD).read_bytes())
    content |= {"context": {}, "code": {}, "watched": {}, "basis": "", "call": ""}
    if role == "landmarks":
        content["facts"]["test_hash"] = LandmarkSet.load(folder).test_hash
    for state in content["files"].values():
        state["modified"] = 0
    if role not in DATA_ROLES:
        content["files"] = {}
    return json.dumps(content).encode()


def _stand_ins(points: np.ndarray) -> np.ndarray:
    """For labels (images, keypoints, 2): points on a line, with the same gaps and the same object size."""
    stand_ins = 0 * points
    for own, line in zip(points @ [1, 1j], stand_ins, strict=True):
        line[np.isfinite(own).argmax(), 0] = object_size(own) if np.isfinite(own).any() else np.nan
    return stand_ins


def _data_files(folder: Path, role: str) -> Files:
    stream = io.BytesIO()
    np.save(stream, brightness(folder).astype(np.float16))
    yield BRIGHTNESS, stream.getvalue()
    if role in ("prepare", "crops"):
        no_points = np.empty((0, 2), np.float32)
        pairs = replace(
            FrozenPairs.load(folder / "test.npz"), source_points=no_points, target_points=no_points
        )
        yield "test.npz", _npz(**vars(pairs))
        objects = pd.read_csv(folder / "objects.csv", dtype=str, keep_default_na=False)
        yield "objects.csv", objects[["name", "image", "category", "split"]].to_csv(index=False).encode()
    if role == "landmarks":
        data = LandmarkSet.load(folder)
        points = _stand_ins(data.points)
        yield "landmarks.json", json.dumps(vars(data) | {"points": points.tolist()}).encode()


def _placed(folder: Path, data: LandmarkSet) -> bytes:
    """Each point lies as far from its stand-in as it did from its label."""
    truth, arrays = data.points[data.pool :], {}
    with np.load(folder / "placed.npz") as stored:
        for count, placed in stored.items():
            errors = np.linalg.norm(placed[..., :2] - truth, axis=2).round(6)
            arrays[count] = np.stack([_stand_ins(truth)[..., 0], errors, placed[..., 2]], 2)
    return _npz(**arrays)


def archive_files(out: Path) -> Files:
    manifest = Manifest.read(out)
    cells = [
        replace(cell, folders={role: name for role, name in cell.folders.items() if role in _READ_ROLES})
        for cell in manifest.cells
        if cell.problem is None
    ]
    yield MANIFEST, Manifest(preset=manifest.preset, cells=cells, files={}).model_dump_json().encode()
    yield PLACES, json.dumps({"format": FORMAT, "places": []}).encode()
    for path in out.glob("*.csv"):
        yield path.name, path.read_bytes()
    runs = {name: (role, cell) for cell in cells for role, name in cell.folders.items()}
    for name, (role, cell) in sorted(runs.items()):
        folder = out / name
        files = {file: (folder / file).read_bytes() for file in _AS_THEY_ARE if (folder / file).is_file()}
        files[RECORD] = _record(folder, role)
        if role in DATA_ROLES:
            files.update(_data_files(folder, role))
        if role == "place":
            files["placed.npz"] = _placed(folder, LandmarkSet.load(out / cell.folders["landmarks"]))
        for file, content in files.items():
            yield f"{name}/{file}", content


def pack(out: Path, path: Path) -> None:
    with tarfile.open(path, "w:xz") as archive:
        for name, content in archive_files(out):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def main(folder: str) -> None:
    out, measured = Path(folder), ARCHIVE.parent
    for recipe in stored_recipes(out):
        if recipe.cell.stale:
            sys.exit(f"{recipe.cell.label} on {recipe.cell.dataset} is stale, as {recipe.cell.problem}.")
    shutil.rmtree(measured)
    for pattern in "tables/*.md", "figures/*.png":
        (measured / pattern).parent.mkdir(parents=True)
        for path in out.glob(pattern):
            if not path.name.startswith(_SHOWING_IMAGES):
                shutil.copy(path, measured / path.relative_to(out))
    for path in out.glob("*.csv"):
        lines = pd.read_csv(path, dtype=str, keep_default_na=False)
        if "group" in lines:  # the classes and the single keypoints are in the archive
            lines = lines[lines["group"].isin(["all", "easy", "medium", "hard"])]
        lines.to_csv(measured / path.name, index=False)
    pack(out, ARCHIVE)
    reference = REFERENCES / f"{Manifest.read(out).preset}.csv"
    reference.unlink()
    print(check(out, reference, update=True)[1])


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The committed run: a results folder that ships as an archive, with scores and no weights, image or label.

`benchmarks/publish_run.py` packs it.
"""

import tarfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from otgm.shipped import BUNDLE
from otgm.stored_runs.cells import Cell
from otgm.stored_runs.ledger import MANIFEST, Manifest
from otgm.stored_runs.records import Record

if TYPE_CHECKING:
    from numpy import ndarray

COMMITTED = "committed"
ARCHIVE = BUNDLE / "results" / "measured" / "committed.tar.xz"
BRIGHTNESS = "brightness.npy"  # stands for a run's images
DATA_ROLES = ("prepare", "crops", "landmarks", "matrix")
_DATA_FILES = {
    "test.npz": "test pairs",
    "truth.npy": "test pairs",
    "train.npz": "training annotations",
    "landmarks.json": "labels",
    "matrix.npz": "rows",
}


@cache
def committed_cells() -> list[Cell]:
    """Without unpacking, since every job plans with them."""
    with tarfile.open(ARCHIVE) as archive:
        member = archive.next()
        content = member and archive.extractfile(member)
        assert member and content and member.name == MANIFEST
        return Manifest.model_validate_json(content.read()).cells


@cache
def _unpacked() -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix="otgm-")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(Path(folder.name, COMMITTED), filter="data")
    return folder


def committed_folder() -> Path:
    """It lasts as long as this process."""
    return Path(_unpacked().name, COMMITTED)


def is_committed(name: Path) -> bool:
    """A results folder of the user's wins, if it has this name."""
    return str(name).lower() == COMMITTED and not (name / MANIFEST).is_file()


def results_folder(name: Path) -> Path:
    return committed_folder() if is_committed(name) else name


def setting_differences(own: Cell, theirs: Cell) -> list[str]:
    """What keeps `own` from standing beside the committed cell, as far as the plan can tell."""
    found = []
    if own.fold is not None:
        found.append(f"the pairs are those of validation fold {own.fold}, not the test pairs")
    if own.noise and own.noise_kind != theirs.noise_kind:
        found.append(f"the noise is {own.noise_kind}, not {theirs.noise_kind}")
    if own.main != "predict" and own.backbone != theirs.backbone:  # other code's matchings state none
        found.append(f"the backbone is {own.backbone}, not {theirs.backbone}")
    if own.is_trained and theirs.training and own.budget != theirs.budget:
        found.append(f"the budget is {own.budget}, not {theirs.budget}")
    return found


def brightness(folder: Path) -> "ndarray":
    """The mean of each image in a run's folder. Unlike a hash, it survives another decoder's rounding."""
    import numpy as np
    from PIL import Image

    if (folder / BRIGHTNESS).is_file():
        return np.load(folder / BRIGHTNESS)
    if (folder / "crops.npy").is_file():
        return np.array([crop[::8, ::8].mean() for crop in np.load(folder / "crops.npy", mmap_mode="r")])
    return np.array([np.asarray(Image.open(path)).mean() for path in sorted(folder.glob("*.png"))])


@cache
def _run_differences(own: Path, theirs: Path) -> list[str]:
    records, found = (Record.load(own), Record.load(theirs)), []
    protocols = [record.options.get("protocol", "thinkmatch") for record in records]
    if protocols[0] != protocols[1]:
        found.append(f"the protocol is {protocols[0]}, not {protocols[1]}")
    for name, subject in _DATA_FILES.items():
        if len({record.files[name].sha256 for record in records if name in record.files}) > 1:
            found.append(f"the {subject} differ")
    if not found and records[0].content() != records[1].content():
        ours, committed = brightness(own), brightness(theirs)
        if ours.shape != committed.shape or (abs(ours - committed) > 0.5).any():
            found.append("the images differ")
    return found


def data_differences(out: Path, own: Cell, theirs: Cell) -> list[str]:
    """Likewise for the data. The runs that read them must be finished."""
    found = []
    for role in DATA_ROLES:
        if role in own.folders and role in theirs.folders:
            found += _run_differences(out / own.folders[role], committed_folder() / theirs.folders[role])
    return list(dict.fromkeys(found))

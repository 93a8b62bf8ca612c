"""Raw files to crops, training annotations and frozen test pairs."""

from importlib import import_module
from pathlib import Path

import numpy as np

from otgm.data.collection import PROTOCOLS
from otgm.data.freeze import freeze, freeze_objects
from otgm.data.stored_rows import rows_hash
from otgm.data.whole import Whole
from otgm.datasets.raw import Raw
from otgm.errors import OtgmError
from otgm.files import file_hash, value_hash
from otgm.stored_runs.specs import PrepareFacts, PrepareSpec
from otgm.stored_runs.steps import Work


def _parts(folder: Path, training_objects: int) -> dict[str, str]:
    """Training objects come first, so a corrected test annotation or image leaves `training` as it is."""
    annotations = file_hash(folder / "train.npz")
    if not (folder / "crops.npy").exists():
        return {"training": value_hash(annotations)}
    crops = np.load(folder / "crops.npy", mmap_mode="r")
    trained, tested = rows_hash(crops[:training_objects]), rows_hash(crops[training_objects:])
    return {"training": value_hash([annotations, trained]), "crops": value_hash([trained, tested])}


def run(work: Work[PrepareSpec]) -> PrepareFacts:
    spec, path, protocol = work.spec, work.raw_path(), PROTOCOLS[work.spec.protocol]
    raw = Raw(path, protocol, spec.layout, work.watch, spec.origin)
    collection = import_module(str(work.context.loader)).load(raw)
    if not collection.objects and "fetch" in work.inputs:
        raise OtgmError(f"{path} holds no usable annotated images in the published layout of {spec.kind}.")
    if not spec.paired:
        summary = freeze_objects(spec.dataset, collection, work.folder)
        return PrepareFacts(**summary, parts={"crops": file_hash(work.folder / "crops.npy")})
    if spec.test_pairs is not None:
        collection.test_pairs = spec.test_pairs
    whole = Whole(spec.outliers, spec.missing) if spec.whole else None
    summary = freeze(spec.dataset, collection, protocol, spec.validation_fold, work.folder, whole)
    return PrepareFacts(**summary, parts=_parts(work.folder, summary["objects"]["train"]))

"""Raw files to crops, training annotations and frozen test pairs."""

from pathlib import Path

from otgm.data import cub, spair, voc, warps, willow
from otgm.data.collection import PROTOCOLS, Collection, Protocol
from otgm.data.freeze import freeze
from otgm.errors import OtgmError
from otgm.step import Step
from otgm.storage import read_json


def run(step: Step) -> dict:
    options = step.options
    protocol = PROTOCOLS[options["protocol"]]
    collection = _load(step, protocol)
    if options["test_pairs"] is not None:
        collection.test_pairs = options["test_pairs"]
    summary = freeze(options["dataset"], collection, protocol, options["validation_fold"], step.folder)
    return {key: summary[key] for key in ("objects", "train_pairs", "test_pairs", "dropped", "pairs_hash")}


def _load(step: Step, protocol: Protocol) -> Collection:
    kind = step.options["kind"]
    if kind == "warps":
        return warps.load()
    if kind == "table":
        return _load_table(step)
    folder = Path(read_json(step.inputs["fetch"] / "location.json")["folder"])
    step.watched.append(folder)
    collection = {
        "willow": lambda: willow.load(folder, protocol),
        "cub": lambda: cub.load(folder),
        "spair71k": lambda: spair.load(folder, protocol, step.options["layout"]),
        "voc": lambda: voc.load(folder, protocol),
    }[kind]()
    if not collection.objects:
        raise OtgmError(f"{folder} holds no usable annotated images in the published layout of {kind}.")
    return collection


def _load_table(step: Step) -> Collection:
    from otgm.data import table  # only this loader needs pandas

    path = Path(step.context["table"]).absolute()
    step.watched.append(path)
    collection = table.load(path)
    step.watched += sorted({path.parent / item.image for item in collection.objects})
    return collection

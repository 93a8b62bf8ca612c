"""Raw files to crops, training annotations and frozen test pairs."""

from importlib import import_module
from pathlib import Path

from otgm.data.collection import PROTOCOLS, Collection, Protocol
from otgm.data.freeze import freeze
from otgm.datasets.catalogue import loader_of
from otgm.datasets.raw import Raw
from otgm.errors import OtgmError
from otgm.store.files import read_json
from otgm.store.steps import Step


def run(step: Step) -> dict:
    options = step.options
    protocol = PROTOCOLS[options["protocol"]]
    collection = _load(step, protocol)
    if options["test_pairs"] is not None:
        collection.test_pairs = options["test_pairs"]
    summary = freeze(options["dataset"], collection, protocol, options["validation_fold"], step.folder)
    return {key: summary[key] for key in ("objects", "train_pairs", "test_pairs", "dropped", "pairs_hash")}


def _load(step: Step, protocol: Protocol) -> Collection:
    kind, path = step.options["kind"], Path(step.context["table"] or "").absolute()
    if "fetch" in step.inputs:
        step.watched.append(path := Path(read_json(step.inputs["fetch"] / "location.json")["folder"]))
    collection = import_module(loader_of(kind)).load(
        Raw(path, protocol, step.options["layout"], step.watched.append)
    )
    if not collection.objects and "fetch" in step.inputs:
        raise OtgmError(f"{path} holds no usable annotated images in the published layout of {kind}.")
    return collection

"""Find, unpack or download a data set. `location.json` says where its folder lies."""

from importlib import import_module
from pathlib import Path

from otgm.datasets.catalogue import loader_of
from otgm.datasets.download import obtain
from otgm.store.files import write_json
from otgm.store.steps import Step


def run(step: Step) -> None:
    context = step.context
    data_dir, spare_dir = (Path(context[key]).absolute() for key in ("data_dir", "spare_dir"))
    source = import_module(loader_of(step.options["dataset"])).SOURCE
    folder = obtain(source, data_dir, spare_dir, context["download"], context["mirrors"])
    step.watched.append(folder)
    write_json(step.folder / "location.json", {"folder": str(folder)})

"""Find, unpack or download a data set. `location.json` says where its folder lies."""

from pathlib import Path

from otgm.data.download import obtain
from otgm.data.sources import SOURCES
from otgm.step import Step
from otgm.storage import write_json


def run(step: Step) -> None:
    context = step.context
    data_dir, spare_dir = (Path(context[key]).absolute() for key in ("data_dir", "spare_dir"))
    source = SOURCES[step.options["dataset"]]
    folder = obtain(source, data_dir, spare_dir, context["download"], context["mirrors"])
    step.watched.append(folder)
    write_json(step.folder / "location.json", {"folder": str(folder)})

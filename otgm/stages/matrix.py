"""Raw files to a data matrix and its labels, in `matrix.npz`."""

from importlib import import_module
from pathlib import Path

from otgm.data.matrices import Matrix
from otgm.datasets.catalogue import loader_of
from otgm.datasets.raw import Raw
from otgm.datasets.user_matrix import load_user_matrix
from otgm.store.files import FORMAT_VERSION, read_json, write_json
from otgm.store.steps import Step


def run(step: Step) -> dict:
    matrix = _load(step)
    matrix.save(step.folder / "matrix.npz")
    counts = {"points": len(matrix.values), "dimensions": matrix.values[0].size, "classes": matrix.classes}
    write_json(
        step.folder / "summary.json", {"format": FORMAT_VERSION, "dataset": step.options["dataset"], **counts}
    )
    return counts


def _load(step: Step) -> Matrix:
    kind = step.options["kind"]
    if kind == "digits":
        return import_module(loader_of(kind)).load(Raw())
    if kind == "matrix":
        paths = [Path(step.context[key]) for key in ("matrix", "labels") if step.context.get(key)]
        step.watched += paths
        return load_user_matrix(*paths)
    folder = Path(read_json(step.inputs["fetch"] / "location.json")["folder"])
    step.watched.append(folder)
    return import_module(loader_of(kind)).load(Raw(folder))

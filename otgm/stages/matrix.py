"""Raw files to a data matrix and its labels, in `matrix.npz`."""

from pathlib import Path

from otgm.data.matrices import Matrix, load_coil, load_digits, load_mnist
from otgm.data.user_matrix import load_user_matrix
from otgm.step import Step
from otgm.storage import FORMAT_VERSION, read_json, write_json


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
        return load_digits()
    if kind == "matrix":
        paths = [Path(step.context[key]) for key in ("matrix", "labels") if step.context.get(key)]
        step.watched += paths
        return load_user_matrix(*paths)
    folder = Path(read_json(step.inputs["fetch"] / "location.json")["folder"])
    step.watched.append(folder)
    return {"mnist": load_mnist, "fashion-mnist": load_mnist, "coil-20": load_coil}[kind](folder)

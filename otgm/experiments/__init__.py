"""The experiments, in the order of their tables. Each is a file that defines `EXPERIMENT`.

`OTGM_PLUGINS` names further such files, as PATH names folders. An experiment brings its task along.
"""

import os
import runpy
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

from otgm.errors import OtgmError
from otgm.stored_runs.cells import Cell
from otgm.tasks import Experiment, Task

PLUGINS = "OTGM_PLUGINS"
_BUILT_IN = (
    "accuracy partial partial_missing transfer budget noise noise_swap beta ablation partial_ablation "
    "placement ari gwdr"
)


def plugin_files() -> tuple[Path, ...]:
    files = tuple(Path(name).resolve() for name in os.environ.get(PLUGINS, "").split(os.pathsep) if name)
    if files:
        os.environ[PLUGINS] = os.pathsep.join(map(str, files))  # jobs work in another folder
    return files


def _plugged_in(path: Path) -> Experiment:
    if not path.is_file():
        raise OtgmError(f"{PLUGINS} names {path}, which is no file.")
    sys.path.append(str(path.parent))  # for its task's file; last, so that it shadows no library
    experiment = runpy.run_path(str(path)).get("EXPERIMENT")
    if not isinstance(experiment, Experiment):
        raise OtgmError(f"{path}, which {PLUGINS} names, must define EXPERIMENT, an otgm.tasks.Experiment.")
    return experiment


@cache
def _experiments(plugins: tuple[Path, ...]) -> dict[str, Experiment]:
    built_in = [import_module(f"{__name__}.{name}").EXPERIMENT for name in _BUILT_IN.split()]
    found = {experiment.name: experiment for experiment in built_in}
    for path in dict.fromkeys(plugins):
        experiment = _plugged_in(path)
        if found.setdefault(experiment.name, experiment) is not experiment:
            raise OtgmError(f"There is an experiment {experiment.name!r} already. Rename the one in {path}.")
    return found


def experiments() -> dict[str, Experiment]:
    return _experiments(plugin_files() if PLUGINS in os.environ else ())


def tasks() -> dict[str, Task]:
    return {experiment.task.name: experiment.task for experiment in experiments().values()}


def task_of(cell: Cell) -> Task:
    if cell.task not in tasks():
        raise OtgmError(f"The experiment {cell.experiment!r} is not built in. Name its file in {PLUGINS}.")
    return tasks()[cell.task]


def experiment_of(cell: Cell) -> Experiment:
    """The stored cells of an experiment whose file is not named keep a plain table."""
    if cell.experiment in experiments():
        return experiments()[cell.experiment]
    plain = Experiment()
    plain.name, plain.task, plain.metric = cell.experiment, task_of(cell), cell.metric
    return plain

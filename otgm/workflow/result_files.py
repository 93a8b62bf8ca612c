"""The result files that a plan promises, and whether those on disk are still the right ones."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from otgm.errors import OtgmError
from otgm.escaping import file_name
from otgm.experiments import experiments, plugin_files, tasks
from otgm.files import file_hash, value_hash
from otgm.helpers import collector_paused
from otgm.shipped import PACKAGE, PUBLISHED
from otgm.stored_runs.cells import Cell
from otgm.stored_runs.committed import ARCHIVE, COMMITTED
from otgm.stored_runs.keys import Code, closure
from otgm.stored_runs.ledger import MANIFEST, Titles
from otgm.workflow.baselines import refuse_other_settings
from otgm.workflow.plan import Plan

TABLE_SUFFIXES = ("md", "tex", "csv")
_NOT_IN_A_REPORT = ("methods", "nn", "transport", "gwdr", "stages", "_bundle")


def result_files() -> list[str]:
    return [*(task.result_file for task in tasks().values()), "report.html"]


def promised_files(plan: Plan) -> list[str]:
    """Further tables depend on what the runs show, come from earlier calls, or are of validation data."""
    tested = [recipe.cell for recipe in plan.recipes if recipe.cell.fold is None]
    files = result_files()
    for name, dataset in dict.fromkeys((cell.experiment, cell.dataset) for cell in tested):
        tables = experiments()[name].tables
        for table in [name] if tables is None else tables:
            files += [f"tables/{table.format(file_name(dataset))}.{suffix}" for suffix in TABLE_SUFFIXES]
    return list(dict.fromkeys(files))


def refuse_before_work(plan: Plan) -> None:
    """A call that would overwrite another program's files, or can't have the baselines that it asks for."""
    out = plan.config.out
    refuse_other_settings(plan.config, [recipe.cell for recipe in plan.recipes])
    if not (plan.ledger.manifest or plan.ledger.folder.is_dir() or (out / "runs" / "score").is_dir()):
        for name in [*promised_files(plan), MANIFEST]:
            if (out / name).exists():
                raise OtgmError(
                    f"{out / name} was not written by `otgm run`, and would be overwritten. "
                    "Move it, or name another output folder."
                )


def titles_of(plan: Plan) -> Titles:
    """A method or data set that only an earlier call knew keeps the title that it had then."""
    config, last = plan.config, plan.ledger.manifest.titles if plan.ledger.manifest else Titles()
    methods = last.methods | {name: each.title for name, each in config.methods.items()}
    datasets = last.datasets | {name: each.title for name, each in config.datasets.items()}
    classes = last.classes | {name: each.class_titles for name, each in config.datasets.items()}
    return Titles(methods=_given(methods), datasets=_given(datasets), classes=_given(classes))


def _given(titles: dict[str, Any]) -> dict[str, Any]:
    return {name: title for name, title in titles.items() if title}


@lru_cache(maxsize=1)
def _report_code(_today: Code) -> list[str]:
    """Rendering again is cheap, so every byte counts of all that could have a say in it."""
    files = [*PUBLISHED.glob("published*.csv"), PUBLISHED / "references.bib"]
    for path in PACKAGE.iterdir():
        if path.name not in _NOT_IN_A_REPORT:
            files += [path, *path.rglob("*")]
    for plugin in plugin_files():
        files += closure(plugin)
    return sorted(
        file_hash(path) for path in files if path.suffix in (".py", ".j2", ".css", ".js", ".csv", ".bib")
    )


def basis_of(plan: Plan, cells: Iterable[Cell]) -> str:
    """A hash of all that a report on these cells is made from."""
    made_from = []
    for cell in sorted(cells, key=lambda cell: cell.key):
        fields = vars(cell) | {"training": cell.training and vars(cell.training)}
        records = [] if cell.problem else map(plan.runs.finished, cell.folders.values())
        made_from.append([fields, [record and (record.content(), record.seconds) for record in records]])
    config = plan.config
    borrowing = [file_hash(ARCHIVE), config.select.methods] if config.baselines == COMMITTED else None
    looks = [config.preset, config.published_rows, titles_of(plan).model_dump()]
    return value_hash([looks, borrowing, made_from, _report_code(plan.ledger.code)])


def printed_cells(plan: Plan, cells: list[Cell]) -> list[Cell]:
    """A call prints its own cells. If it names only the user's methods, finished built-in ones join them."""
    own = {recipe.cell.key for recipe in plan.recipes}
    config = plan.config
    joining = all(name in config.methods and config.methods[name].source for name in plan.methods)
    places = {recipe.cell.row[:2] for recipe in plan.recipes} if joining else set()
    return [
        cell
        for cell in cells
        if cell.key in own or (cell.row[:2] in places and not (cell.own or cell.problem))
    ]


def _printed_file(plan: Plan, basis: str) -> Path:
    return plan.config.out / "runs" / "done" / "report" / f"{basis}.md"


def printed_file(plan: Plan, cells: list[Cell]) -> Path:
    """Where the report leaves the table that this call prints, for a call with nothing to do."""
    return _printed_file(plan, basis_of(plan, printed_cells(plan, cells)))


@collector_paused()
def current_printout(plan: Plan) -> Path | None:
    """The `printed_file`, if neither the runs nor the report leave anything to do."""
    manifest, out = plan.ledger.manifest, plan.config.out
    if plan.unfinished or not manifest:
        return None
    cells = plan.folder_cells(plan.recipes)
    basis = basis_of(plan, cells)
    printed = _printed_file(plan, basis) if printed_cells(plan, cells) == cells else printed_file(plan, cells)
    is_current = (
        manifest.basis == basis
        and all(state and state.describes(out / name) for name, state in manifest.files.items())
        and printed.is_file()
        and all(recipe.cell.key in plan.ledger.keys for recipe in plan.recipes)
    )
    return printed if is_current else None

"""`baselines: committed`: built-in methods are not trained, and the committed run's rows stand in."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from otgm.config.schema import Config, Method
from otgm.errors import OtgmError
from otgm.helpers import grouped
from otgm.stored_runs.cells import BORROWED, Cell, Recipe
from otgm.stored_runs.committed import COMMITTED, committed_cells, data_differences, setting_differences

_REMEDY = "Use the committed run's data and settings, or train the baselines here with `baselines: trained`."


def _is_changed(config: Config, method: str) -> bool:
    """A built-in method that the user has given settings is theirs to train."""
    return method in config.methods and config.methods[method].model_copy(update={"title": None}) != Method()


def still_to_run(config: Config, recipes: list[Recipe]) -> list[Recipe]:
    if config.baselines != COMMITTED:
        return recipes
    covered = {cell.row for cell in committed_cells() if not _is_changed(config, cell.method)}
    return [recipe for recipe in recipes if recipe.cell.row not in covered]


def _place(cell: Cell) -> tuple[str, str, float]:
    return cell.experiment, cell.dataset.removesuffix(f" fold {cell.fold}"), cell.noise


def _with_counterparts(cells: Iterable[Cell]) -> Iterator[tuple[Cell, list[Cell]]]:
    """A cell of each row, and the committed cells of its experiment, data set and noise rate."""
    committed = grouped(committed_cells(), _place)
    for seeds in grouped(cells, lambda cell: cell.row).values():
        if _place(seeds[0]) in committed:
            yield seeds[0], committed[_place(seeds[0])]


def _refuse(cells: Iterable[Cell], differences: Callable[[Cell, Cell], list[str]]) -> None:
    for own, theirs in _with_counterparts(cells):
        found = min((differences(own, cell) for cell in theirs), key=len)
        if found:
            raise OtgmError(
                f"The committed rows can't stand beside {own.label} in {own.experiment} on {own.dataset}: "
                f"{'; '.join(found)}. {_REMEDY}"
            )


def refuse_other_settings(config: Config, cells: list[Cell]) -> None:
    if config.baselines != COMMITTED:
        return
    if not any(_with_counterparts(cells)):
        datasets = dict.fromkeys(cell.tested_on or cell.dataset for cell in committed_cells())
        raise OtgmError(
            "The committed run has no row beside which the selected methods could stand. "
            f"Its data sets are {', '.join(datasets)}. {_REMEDY}"
        )
    _refuse(cells, setting_differences)


def with_committed_rivals(config: Config, cells: Iterable[Cell]) -> list[Cell]:
    """A cell of each row whose data must be the committed run's."""
    return [own for own, _ in _with_counterparts(cells)] if config.baselines == COMMITTED else []


def refuse_other_data(out: Path, cells: list[Cell]) -> None:
    """Their data must be prepared."""
    if cells:
        _refuse(cells, lambda own, theirs: data_differences(out, own, theirs))


def borrowed_cells(config: Config, cells: list[Cell]) -> list[Cell]:
    """The committed rows that can stand beside these. A selection that names built-in methods limits them."""
    if config.baselines != COMMITTED:
        return []
    done = [cell for cell in cells if cell.problem is None]
    present, borrowed = {cell.row for cell in done}, {}
    committed_methods = {cell.method for cell in committed_cells()}
    named = {name.strip().lower() for name in config.select.methods or []} & committed_methods
    named = {name for name in named if not _is_changed(config, name)}
    for own, theirs in _with_counterparts(done):
        for cell in theirs:
            wanted = cell.row not in present and cell.method in (named or committed_methods)
            if wanted and not (setting_differences(own, cell) or data_differences(config.out, own, cell)):
                borrowed[cell.key] = replace(cell, remark=BORROWED)
    return list(borrowed.values())

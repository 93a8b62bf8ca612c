"""Whether the cells of earlier calls are still current."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from otgm.errors import OtgmError
from otgm.store.cells import MANIFEST, Cell, Manifest, grouped
from otgm.store.code import Code, differing
from otgm.store.imports import package_file
from otgm.store.ledger import Ledger, Recipe
from otgm.store.records import Record
from otgm.store.runs import Runs
from otgm.store.steps import Step

FORMAT_1_REMARK = "stored in format 1, whose code can't be compared with today's"


def _missing_file(step: Step) -> Path | None:
    context = step.context
    files = (context.source, context.weights, context.loader and package_file(context.loader), *context.raw)
    return next((path for path in files if path and not path.exists()), None)


def code_change(out: Path, old: Step, today: dict[str, str]) -> str:
    try:
        return f"{differing(Record.load(out / old.folder).code, today)} changed"
    except OtgmError:
        return "its code changed"


def judged(recipe: Recipe, runs: Runs, code: Code) -> Cell:
    """The cell of an earlier call, as it stands today."""
    remark, reason = FORMAT_1_REMARK * recipe.of_format_1, None
    for step in recipe.steps:
        if gone := _missing_file(step):
            remark = remark or f"not checked against {gone.name}, which has been moved or deleted"
        elif step.code is not None and step.code != code.key(step.stage, step.context):
            reason = code_change(runs.out, step, code.hashes(step.stage, step.context))
        if reason := reason or runs.flaw(step.folder):
            return recipe.cell if recipe.cell.problem else replace(recipe.cell, problem=reason, stale=True)
    return replace(recipe.cell, problem=None, remark=remark)


def _overtaken(old: Recipe, new: Recipe, runs: Runs) -> str | None:
    """Why two cells of one experiment and data set can't share a table, if so."""
    if old.cell.row == new.cell.row:
        if differences := old.differences(new):
            return f"a later call changed the settings of its other seeds ({differences})"
        if len({old.main_step.code, new.main_step.code} - {None}) > 1:
            return "a later call ran its other seeds from another file"
    if old.cell.noise and new.cell.noise and old.cell.noise_kind != new.cell.noise_kind:
        return f"a later call used {new.cell.noise_kind} noise"
    if not old.cell.is_clustering:
        records = [runs.finished(recipe.cell.folders["prepare"]) for recipe in (old, new)]
        if len({record.facts["pairs_hash"] for record in records if record}) > 1:
            return "a later call used other test pairs"
    return None


def without_conflicts(recipes: Sequence[Recipe], runs: Runs, fixed: int = 0) -> list[Cell]:
    """The cells, with the older of two that can't share a table marked stale.

    The first `fixed` recipes are this call's own, and win over all others.
    """
    cells = [recipe.cell for recipe in recipes]
    order = [*range(fixed), *sorted(range(fixed, len(recipes)), key=lambda i: -recipes[i].planned_at)]
    for members in grouped(order, lambda i: (cells[i].experiment, cells[i].dataset)).values():
        newest: dict[object, Recipe] = {}
        for i in members:
            recipe, cell = recipes[i], cells[i]
            if cell.stale:
                continue
            traits = [cell.row, *(["pairs", cell.noise > 0] if cell.problem is None else [])]
            rivals = [newest[trait] for trait in traits if trait in newest and i >= fixed]
            if reason := next(filter(None, (_overtaken(recipe, rival, runs) for rival in rivals)), None):
                cells[i] = replace(cell, problem=reason, stale=True) if cell.problem is None else cell
            else:
                newest = dict.fromkeys(traits, recipe) | newest
    return cells


def stored_recipes(out: Path) -> list[Recipe]:
    """A results folder's cells as they stand today, whatever has been edited since its last call."""
    recipes, code = Ledger(out).recipes(), Code()
    # Cells share steps, and the latest call knows best where their files lie.
    latest_last = sorted(recipes, key=lambda recipe: recipe.planned_at)
    runs = Runs(out, [], (step for recipe in latest_last for step in recipe.steps))
    recipes = [replace(recipe, cell=judged(recipe, runs, code)) for recipe in recipes]
    cells = without_conflicts(recipes, runs)
    return [replace(recipe, cell=cell) for recipe, cell in zip(recipes, cells, strict=True)]


def usable_cells(out: Path) -> list[Cell]:
    """For `compare` and `match`: a row that has only stale results is opened, and its cells say so."""
    listed = Manifest.read(out / MANIFEST).cells
    today = {recipe.cell.key: recipe.cell for recipe in stored_recipes(out)}
    cells = []
    for seeds in grouped((today.get(cell.key, cell) for cell in listed), lambda cell: cell.row).values():
        stale = [cell for cell in seeds if cell.stale]
        if stale and all(cell.problem for cell in seeds):
            alike = [
                cell
                for cell in stale
                if (cell.training, cell.problem) == (stale[0].training, stale[0].problem)
            ]
            seeds = [replace(cell, problem=None, remark=f"stale, as {cell.problem}") for cell in alike]
        cells += seeds
    return cells

"""All that a config asks for, beside what its results folder holds."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from otgm.config.schema import Config
from otgm.errors import OtgmError
from otgm.experiments import experiments
from otgm.helpers import collector_paused, grouped
from otgm.stored_runs import imports, migrate
from otgm.stored_runs.cells import Cell, Recipe, folds_apart
from otgm.stored_runs.freshness import Runs
from otgm.stored_runs.ledger import Ledger
from otgm.stored_runs.stale_cells import judged, stored_runs, without_conflicts
from otgm.stored_runs.steps import Step
from otgm.workflow.baselines import still_to_run
from otgm.workflow.jobs import bundled
from otgm.workflow.selection import (
    asked_recipes,
    dataset_names,
    method_names,
    selected_experiments,
    selected_methods,
)


def _nothing_selected(config: Config) -> OtgmError:
    needs = grouped(
        selected_experiments(config), lambda experiment: experiment.needs or experiment.task.needs
    )
    lines = [f"For {', '.join(each.name for each in own)}, select {need}." for need, own in needs.items()]
    return OtgmError(
        " ".join(["The chosen data sets, methods and experiments have nothing in common.", *lines])
    )


class Plan:
    """Making one imports no torch and writes nothing. `forced` says which jobs to run afresh."""

    @collector_paused()
    def __init__(self, config: Config, forced: Callable[[str], bool] = lambda job: False) -> None:
        self.config, self.forced = config, forced
        self.ledger, self.methods = Ledger(config.out), selected_methods(config)
        imports.REMEMBERED.update(self.ledger.note("parsed"))
        asked = asked_recipes(config, self.methods, self.ledger)
        if not asked:
            raise _nothing_selected(config)
        asked = still_to_run(config, asked)
        sealed = set(self.ledger.carried.sealed)
        self.recipes = [self._stored_or(recipe) if recipe.cell.key in sealed else recipe for recipe in asked]
        self.jobs = bundled(self.recipes)

    def _stored_or(self, planned: Recipe) -> Recipe:
        stored = self.ledger.recipe(planned.cell.key)
        if stored is None or not stored.sealed:
            return planned
        runs = stored_runs(self.ledger, [stored])
        if judged(stored, runs).cell.problem:
            return planned
        records = [runs.finished(step.folder) for step in stored.steps]
        watched = [path for record in records if record for path in record.watched]
        return stored if migrate.stands_in(stored, planned, watched) else planned

    def settle(self) -> None:
        """The first thing that a call writes."""
        with self.ledger.locked():
            Ledger(self.config.out, self.ledger.code).settle()
            self.runs.remember_contents()
            if imports.USED.keys() - imports.REMEMBERED.keys():
                self.ledger.write_note("parsed", imports.USED)

    def reread(self) -> None:
        """Forget what was read of the folder, since another call may have reported meanwhile."""
        self.ledger = Ledger(self.config.out, self.ledger.code)
        for name in ("earlier", "runs", "unfinished", "_earlier_rows_today", "earlier_recipes"):
            vars(self).pop(name, None)

    @cached_property
    def earlier(self) -> list[Recipe]:
        """The stored cells that this call doesn't plan."""
        return self.ledger.recipes(without={recipe.cell.key for recipe in self.recipes})

    @cached_property
    def runs(self) -> Runs:
        steps = [step for steps in self.jobs.values() for step in steps]
        stored = stored_runs(self.ledger, [*self.earlier, *(each for each in self.recipes if each.sealed)])
        distrusted = {step.folder for step in steps if self.forced(step.job)}
        return Runs(self.ledger, steps, stored.steps.values(), distrusted)

    @cached_property
    @collector_paused()
    def unfinished(self) -> list[Step]:
        return [step for steps in self.jobs.values() for step in steps if self.runs.flaw(step.folder)]

    def own_recipes(self, job_failures: dict[str, str] | None = None) -> list[Recipe]:
        """This call's cells, each with its problem if it has no result."""
        recipes = []
        for recipe in self.recipes:
            problems = (self.runs.problem(folder, job_failures) for folder in recipe.cell.folders.values())
            recipes.append(recipe.with_cell(problem=next(filter(None, problems), None)))
        return recipes

    @cached_property
    def _earlier_rows_today(self) -> dict[object, Recipe]:
        """What this call's config would make of the earlier rows, had it selected them."""
        cells = [recipe.cell for recipe in self.earlier]
        datasets = {name for cell in cells for name in (cell.dataset, cell.trained_on, cell.tested_on)}
        config = self.config.selecting(
            datasets=[name for name in dataset_names(self.config) if name in datasets],
            experiments=list({cell.experiment for cell in cells} & experiments().keys()),
        ).model_copy(update={"seeds": [0]})
        rows: dict[object, Recipe] = {}
        for method in {cell.method for cell in cells} & set(method_names(config)):
            with suppress(OtgmError):  # an unselected method's file or options are not this call's concern
                rows |= {recipe.cell.row: recipe for recipe in asked_recipes(config, [method], self.ledger)}
        return rows

    @cached_property
    def earlier_recipes(self) -> list[Recipe]:
        """The earlier cells as they stand today."""
        recipes = []
        for stored in self.earlier:
            recipe, today = judged(stored, self.runs), self._earlier_rows_today.get(stored.cell.row)
            if today and recipe.cell.problem is None and recipe.differences(today):
                remark = f"from an earlier call, with other settings ({recipe.differences(today)})"
                recipe = recipe.with_cell(remark="; ".join(filter(None, [recipe.cell.remark, remark])))
            recipes.append(recipe)
        return recipes

    def folder_cells(self, own: list[Recipe]) -> list[Cell]:
        """Every cell of the results folder. One that the last report had keeps its place."""
        cells = folds_apart(
            [recipe.cell for recipe in without_conflicts(own, self.earlier_recipes, self.runs)]
        )
        listed = self.ledger.manifest.cells if self.ledger.manifest else []
        places = {cell.key: place for place, cell in enumerate(listed)}
        return sorted(cells, key=lambda cell: places.get(cell.key, len(places)))

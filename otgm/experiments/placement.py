"""`placement`: the error of placed keypoints, by the number of labelled images that a method is given."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated

from pydantic import BeforeValidator, Field

from otgm.config.layers import listed
from otgm.config.names import known
from otgm.config.schema import Scope, Variant, Whole
from otgm.stored_runs.cells import Recipe
from otgm.tasks import Experiment
from otgm.tasks.placement import PLACEMENT, PlacementPlanner


class PlacementSettings(Scope):
    references: Annotated[
        list[Annotated[Whole, Field(ge=1, le=100)]], Field(min_length=1), BeforeValidator(listed)
    ]
    variants: list[Variant] = []  # further rows, each beside its method's own


class PlacementExperiment(Experiment):
    name, task, metric, heading = "placement", PLACEMENT, "mean_error", "Placing keypoints"
    Settings = PlacementSettings

    def cells(self, planner: PlacementPlanner, settings: PlacementSettings) -> Iterator[Recipe]:
        config, rows = planner.config, []
        for method in planner.methods_within(settings):
            rows.append(Variant(method=method))
            rows += [
                each for each in settings.variants if known("method", each.method, config.methods) == method
            ]
        # A seed's rows follow each other, since they look at the same views.
        for dataset, fold, seed, row in product(
            planner.sets_within(settings), config.folds, config.seeds, rows
        ):
            method = known("method", row.method, config.methods)
            cell = self.cell(dataset, method, seed, fold=fold, variant=row.label)
            recipe = planner.placing(cell, settings.references, row.options)
            yield (
                recipe.with_cell(dataset=cell.with_fold(dataset))
                if isinstance(config.validation_fold, list)
                else recipe
            )


EXPERIMENT = PlacementExperiment()

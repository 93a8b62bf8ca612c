"""The steps behind a cell of a placement experiment."""

from importlib.util import find_spec
from typing import Any

from otgm.config.loading import placement_backbone, places_keypoints, selected, source_file
from otgm.config.names import BACKBONE_TITLES, PLACEMENT_SOURCES
from otgm.config.schema import Scope
from otgm.datasets.catalogue import DATASETS, loader_of
from otgm.escaping import file_name
from otgm.nn.revisions import with_commit
from otgm.stored_runs.cells import Cell, Recipe
from otgm.stored_runs.specs import LandmarksSpec, PlaceSpec
from otgm.stored_runs.steps import Context, Step
from otgm.tasks.options import declared_options, resolved_options
from otgm.tasks.planner import Planner


class PlacementPlanner(Planner):
    def sets_within(self, scope: Scope) -> list[str]:
        """The selected sets that the experiment is limited to, and the user's own."""
        config, names = self.config, []
        allowed = selected("data set", scope.datasets, config.datasets)
        for name in filter(config.datasets.__contains__, self.datasets):
            dataset = config.datasets[name]
            if dataset.table or (not dataset.matrix and DATASETS[name].placement and name in allowed):
                names.append(name)
        return names

    def methods_within(self, scope: Scope) -> list[str]:
        config = self.config
        allowed = selected("method", scope.methods, config.methods)
        names = [name for name in self.methods if name in config.methods and places_keypoints(config, name)]
        if config.select.methods is None and not find_spec("dlib"):  # an optional extra
            names = [name for name in names if source_file(config, name) != PLACEMENT_SOURCES["dlib"]]
        return [name for name in names if name in allowed or config.methods[name].source]

    def _landmarks(self, name: str, fold: int | None, job: str) -> Step:
        dataset = self.config.datasets[name]
        kind = "table" if dataset.table else name
        spec = LandmarksSpec(dataset=name, kind=kind, origin=dataset.origin, validation_fold=fold)
        context = Context(subject=name, loader=loader_of(kind), table=dataset.table)
        return self.add(spec, file_name(name), self.fetched(kind), context, job)

    def placing(self, cell: Cell, references: list[int], options: dict[str, Any]) -> Recipe:
        """One job does all of a set's work, so that its methods and seeds share the images' features."""
        method, stem = self.config.methods[cell.method], file_name(cell.dataset)
        source, backbone, job = (
            source_file(self.config, cell.method),
            placement_backbone(self.config, method.backbone),
            f"place/{stem}",
        )
        name = str(backbone.name)
        spec = PlaceSpec(
            method=cell.method,
            method_options=resolved_options(
                cell.method, source, declared_options(source), method.options | options
            ),
            seed=cell.seed,
            references=tuple(sorted(set(references))),
            backbone=name if backbone.weights else with_commit(name),
        )
        context = Context(subject=f"{cell.label} on {cell.dataset}", source=source, weights=backbone.weights)
        inputs = {"landmarks": self._landmarks(cell.dataset, cell.fold, job)}
        step = self.add(spec, f"{stem}.{file_name(cell.method)}.seed{cell.seed}", inputs, context, job)
        recipe = self.recipe(cell, inputs | {"place": step}, "place")
        return recipe.with_cell(backbone=BACKBONE_TITLES.get(name, name), own=bool(method.source))

"""The steps behind a cell of a matching experiment."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any, Self

from otgm.config.loading import has_keypoints, places_keypoints, selected, source_file
from otgm.config.schema import Backbone, Config, Scope
from otgm.datasets.catalogue import DATASETS, loader_of
from otgm.escaping import file_name
from otgm.files import value_hash
from otgm.nn.revisions import with_commit
from otgm.stored_runs import specs
from otgm.stored_runs.cells import Cell, Recipe
from otgm.stored_runs.ledger import Ledger
from otgm.stored_runs.places import is_built_in
from otgm.stored_runs.steps import Context, Step
from otgm.tasks.matching.parentage import parent_of
from otgm.tasks.matching.trials import (
    Trial,
    WholeGraphs,
    backbone_of,
    backbone_title,
    is_external,
    settings_of,
)
from otgm.tasks.options import declared_options
from otgm.tasks.planner import Planner

_BRIEF = 100  # steps, which take less time than a job's start, so that all seeds share one


def _pinned(backbone: Backbone) -> str:
    """The name that runs record. Weights on the disk count by their content instead."""
    assert backbone.name
    return backbone.name if backbone.weights else with_commit(backbone.name)


class MatchingPlanner(Planner):
    def __init__(self, config: Config, datasets: list[str], methods: list[str], ledger: Ledger) -> None:
        super().__init__(config, datasets, methods, ledger)
        self.keypoint_sets = [
            name
            for name in datasets
            if name in config.datasets
            and has_keypoints(config, name)
            and (config.datasets[name].table or not DATASETS[name].placement)
        ]
        self.matching_methods = [
            name for name in methods if name in config.methods and not places_keypoints(config, name)
        ]
        self.options_of, self.parent_of = cache(declared_options), cache(parent_of)
        self.fold = config.folds[0]
        self.paired = True  # False prepares a user's set without pairs, so it needs no training and test part
        self._data_steps: dict[object, Step] = {}  # since thousands of cells ask for the same few

    def on_fold(self, fold: int | None) -> Self:
        planner = copy(self)
        planner.fold = fold
        return planner

    def within(self, scope: Scope) -> Self:
        """The same plan, for the sets and methods that an experiment is limited to, and the user's own."""
        config, narrowed = self.config, copy(self)
        datasets = selected("data set", scope.datasets, config.datasets)
        narrowed.keypoint_sets = [n for n in self.keypoint_sets if n in datasets or config.datasets[n].table]
        methods = selected("method", scope.methods, config.methods)
        narrowed.matching_methods = [
            n for n in self.matching_methods if n in methods or config.methods[n].source
        ]
        return narrowed

    def _outliers(self, dataset: str, whole: WholeGraphs | None) -> int:
        """How many are added to each object."""
        if whole is None:
            return 0
        if whole.outliers is not None:
            return whole.outliers
        return 0 if self.config.datasets[dataset].table else DATASETS[dataset].outliers

    def prepared(self, name: str, whole: WholeGraphs | None = None) -> Step:
        asked = name, self.fold, whole
        if asked in self._data_steps:
            return self._data_steps[asked]
        dataset, folder = self.config.datasets[name], file_name(name)
        kind = "table" if dataset.table else name
        options: dict[str, Any] = dataset.model_dump(include={"protocol", "layout", "origin", "test_pairs"})
        options["paired"] = self.paired or not (dataset.table or DATASETS[name].placement)
        if whole:
            outliers = self._outliers(name, whole)
            options |= {"whole": True, "outliers": outliers, "missing": whole.missing}
            folder += f".whole-{outliers}-{whole.missing:g}"
        spec = specs.PrepareSpec(dataset=name, kind=kind, validation_fold=self.fold, **options)
        context = Context(subject=name, loader=loader_of(kind), table=dataset.table)
        self._data_steps[asked] = self.add(spec, folder, self.fetched(kind), context)
        return self._data_steps[asked]

    def features(self, dataset: str, backbone: Backbone) -> Step:
        """All folds of a data set are one job, in which each takes the maps that the others have."""
        asked = dataset, self.fold, backbone.name, backbone.resolution, backbone.precision, backbone.weights
        if asked in self._data_steps:
            return self._data_steps[asked]
        assert backbone.name
        precision = backbone.precision or "float32"
        spec = specs.FeaturesSpec(
            backbone=_pinned(backbone), resolution=backbone.resolution, precision=precision
        )
        context = Context(subject=backbone.name, device=self.config.device, weights=backbone.weights)
        weights = self.code.weights(backbone.weights)[:6] if backbone.weights else ""
        details = [str(spec.resolution or ""), spec.options().get("precision"), weights]
        name = ".".join(filter(None, [file_name(dataset), file_name(backbone.name), *details]))
        self._data_steps[asked] = self.add(spec, name, {"crops": self.prepared(dataset)}, context)
        return self._data_steps[asked]

    def _data(self, dataset: str, trial: Trial) -> dict[str, Step]:
        """The keypoints and pairs, and the images as the method's backbone needs them."""
        backbone = backbone_of(self.config, trial.method)
        images = (
            {"crops": self.prepared(dataset)}
            if backbone.finetune
            else {"features": self.features(dataset, backbone)}
        )
        return {"prepare": self.prepared(dataset, trial.whole)} | images

    def _noise(self, prepared: Step, trial: Trial, seed: int) -> Step:
        kind = (trial.noise_kind or self.config.noise_kind) if trial.noise else "displace"
        name, context = prepared.job.partition("/")[2], Context(subject=prepared.context.subject)
        return self.add(
            specs.NoiseSpec(kind=kind, rate=trial.noise, seed=seed), name, {"prepare": prepared}, context
        )

    def trained(self, dataset: str, trial: Trial, seed: int, tested_on: str | None = None) -> Recipe:
        """Train on `dataset`, and score on its frozen pairs or on those of `tested_on`."""
        config, backbone = self.config, backbone_of(self.config, trial.method)
        source = source_file(config, trial.method)
        parent = None if is_built_in(source) else self.parent_of(source)
        training, options, rate_origin = settings_of(config, dataset, trial, self.options_of(source), parent)
        if not self._outliers(dataset, trial.whole):  # it would change nothing but the run's key
            training = training.model_copy(update={"new_outliers": False})
        spec = specs.TrainSpec(
            method=trial.method,
            method_options=options,
            seed=seed,
            training=training,
            backbone=_pinned(backbone),
            resolution=backbone.resolution,
            precision=backbone.precision or "float32",
            finetune=bool(backbone.finetune),
            whole=trial.whole is not None,
        )
        context = Context(
            subject=trial.method,
            source=source,
            weights=backbone.weights,
            device=config.device,
            checkpoint_seconds=config.checkpoint_seconds,
        )
        data = self._data(dataset, trial)
        noise = self._noise(data["prepare"], trial, seed)
        name = f"{file_name(dataset)}.{file_name(trial.method)}.seed{seed}"
        # Runs on cached maps are short and share a job; each fine-tuning run gets its own.
        job = f"train/{name}"
        if spec.finetune:
            job += "." + value_hash([spec.options(), noise.spec.options(), noise.job])[:6]
        elif training.steps <= _BRIEF:
            job = f"train/{file_name(dataset)}.{file_name(trial.method)}"

        validation = {} if self.fold is None else {"validation": data["prepare"]}
        roles = {"train": self.add(spec, name, data | {"noise": noise} | validation, context, job)}
        if trial.diagnose:
            inputs = data | {"noise": noise, "train": roles["train"]}
            roles["diagnose"] = self.add(specs.DiagnoseSpec(**dict(spec)), name, inputs, context, job)
        if trial.whole:
            inputs = data | {"train": roles["train"]}
            roles["reject"] = self.add(specs.RejectSpec(**dict(spec)), name, inputs, context, job)
        if tested_on not in (None, dataset):
            data = self._data(tested_on, trial)
            job = f"train/{file_name(dataset)}.{file_name(trial.method)}.on-{file_name(tested_on)}"
        inputs = data | {role: roles[role] for role in ("train", "reject") if role in roles}
        roles["predict"] = self.add(specs.PredictSpec(**dict(spec)), name, inputs, context, job)
        roles |= self._scored(name, data["prepare"], roles["predict"])
        if trial.whole:
            roles["crops"] = self.prepared(dataset)

        beta = options.get("beta")
        cell = replace(
            self._cell(dataset, trial, seed),
            beta=beta if isinstance(beta, float) else None,
            backbone=backbone_title(
                backbone, self.code.weights(backbone.weights) if backbone.weights else ""
            ),
            training=training,
            rate_origin=rate_origin,
        )
        if tested_on:
            cell = replace(cell, dataset=f"{dataset}-to-{tested_on}", trained_on=dataset, tested_on=tested_on)
        return self.recipe(cell, roles, "train")

    def _scored(self, name: str, prepared: Step, predicted: Step) -> dict[str, Step]:
        roles, context = (
            {"prepare": prepared, "predict": predicted},
            Context(subject=predicted.context.subject),
        )
        return roles | {"score": self.add(specs.ScoreSpec(), name, roles, context, predicted.job)}

    def _cell(self, dataset: str, trial: Trial, seed: int) -> Cell:
        return trial.experiment.cell(
            dataset,
            trial.method,
            seed,
            fold=self.fold,
            variant=trial.variant,
            noise=trial.noise,
            noise_kind=trial.noise_kind or self.config.noise_kind,
            own=self.config.methods[trial.method].source is not None,
            whole=trial.whole is not None,
        )

    def _external(self, dataset: str, trial: Trial) -> Recipe:
        prepared, name = self.prepared(dataset), f"{file_name(dataset)}.{file_name(trial.method)}"
        context = Context(subject=trial.method, matchings=source_file(self.config, trial.method))
        predicted = self.add(specs.ExternalSpec(method=trial.method), name, {"prepare": prepared}, context)
        cell = replace(self._cell(dataset, trial, 0), backbone="outside code")
        return self.recipe(cell, self._scored(name, prepared, predicted), "predict")

    def on_every_set(
        self, trials: Callable[[str], Iterable[Trial]], with_external: bool = False
    ) -> Iterator[Recipe]:
        """The `trials` of each selected method, on each selected keypoint set, with each seed.

        Matchings from a `.csv` file exist for the clean, filtered pairs only, and join if `with_external`.
        """
        for dataset, method in product(self.keypoint_sets, self.matching_methods):
            if not is_external(self.config, method):
                for trial, seed in product(trials(method), self.config.seeds):
                    yield self.trained(dataset, trial, seed)
            elif with_external:
                for trial in trials(method):
                    yield self._external(dataset, trial)

"""The cells that a config asks for."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from otgm.config.loading import selected, source_file, validated
from otgm.config.names import known
from otgm.config.schema import Config, Scope
from otgm.errors import OtgmError
from otgm.plan.experiments import EXPERIMENTS
from otgm.plan.planner import Planner
from otgm.store.code import Code
from otgm.store.ledger import Recipe

_DATASET_NAMES = ("dataset", "trained_on", "tested_on")


def method_names(config: Config) -> list[str]:
    clustering = (name for experiment in EXPERIMENTS.values() for name in getattr(experiment, "METHODS", ()))
    return list(dict.fromkeys([*config.methods, *clustering]))


def selected_methods(config: Config) -> list[str]:
    return selected("method", config.select.methods, method_names(config))


def _settings(config: Config) -> dict[str, object]:
    """Every experiment's settings, selected or not, so that no mistyped key waits to be found."""
    given = {}
    for key, settings in config.experiments.items():
        if (name := key.replace("_", "-")) not in EXPERIMENTS:
            raise OtgmError(f"Unknown config key 'experiments.{key}'. Known: {', '.join(EXPERIMENTS)}.")
        given[name] = settings
    for schedule in config.schedules:
        schedule.experiments = [known("experiment", name, EXPERIMENTS) for name in schedule.experiments or []]
    return {
        name: validated(experiment.Settings, given.get(name, {}), "experiments", name)
        for name, experiment in EXPERIMENTS.items()
    }


def _recipes_of(experiment: str, settings: object, planner: Planner) -> Iterator[Recipe]:
    """Where the config lists folds, each counts as a data set, since it has its own pairs."""
    planner = planner.within(settings) if isinstance(settings, Scope) else planner
    listed = isinstance(planner.config.validation_fold, list)
    for fold in planner.config.folds:
        for recipe in EXPERIMENTS[experiment].cells(planner.on_fold(fold), settings):
            cell = recipe.cell
            if listed and not cell.is_clustering:
                names: dict[str, Any] = {
                    key: f"{name} fold {fold}" for key in _DATASET_NAMES if (name := getattr(cell, key))
                }
                recipe = replace(recipe, cell=replace(cell, **names))
            yield recipe


def asked_recipes(config: Config, methods: list[str], code: Code) -> list[Recipe]:
    for name in methods:
        if name in config.methods and not (source := source_file(config, name)).exists():
            raise OtgmError(f"The method file {source} does not exist.")
    settings, planner = _settings(config), Planner(config, methods, code)
    chosen = selected("experiment", config.select.experiments, EXPERIMENTS)
    recipes: dict[str, Recipe] = {}
    for name in filter(chosen.__contains__, EXPERIMENTS):
        for recipe in _recipes_of(name, settings[name], planner):
            if recipes.setdefault(recipe.cell.key, recipe).cell.folders != recipe.cell.folders:
                raise OtgmError(
                    f"Two different runs would both be {recipe.cell.label!r} on {recipe.cell.dataset} in "
                    f"{name}. Give each its own name or `label`."
                )
    return list(recipes.values())

"""A preset and the user's layers, merged and checked."""

import os
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from pydantic import ValidationError

from otgm.config.layers import Layer, merged, read_layer
from otgm.config.schema import (
    CLUSTERING_METHODS,
    EMBEDDED_SETS,
    KEYPOINT_SETS,
    MATRIX_SETS,
    Config,
    Dataset,
    Method,
)
from otgm.errors import OtgmError
from otgm.store.shipped import BUNDLE, PACKAGE

PRESETS = ("demo", "full", "paper")
EXPERIMENTS = ("accuracy", "noise", "beta", "ablation", "ari", "gwdr")
METHOD_SOURCES = {
    "otgm": PACKAGE / "methods" / "otgm.py",
    "otgm-trust": PACKAGE / "methods" / "otgm_trust.py",
    **{
        name: BUNDLE / "baselines" / f"{name}.py"
        for name in ("bbgm", "common", "asar", "infonce", "hungarian")
    },
}
ALL_CLUSTERING_METHODS = tuple(name for names in CLUSTERING_METHODS.values() for name in names)
USER_CACHE = Path(os.environ.get("OTGM_CACHE") or user_cache_path("otgm")).resolve()


def known(kind: str, name: str, choices: Collection[str]) -> str:
    """`name` as `choices` spells it, whatever its case."""
    if name in choices:
        return name
    for choice in choices:
        if choice.lower() == name.strip().lower():
            return choice
    close = get_close_matches(name, choices, 1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise OtgmError(f"Unknown {kind} {name!r}.{hint} Known: {', '.join(choices) or 'none'}.")


def load_config(layers: Iterable[Layer], origin: str = "") -> Config:
    """Later layers win. `origin` names the user's files in messages."""
    try:
        return _checked(reduce(merged, layers, {}))
    except OtgmError as error:
        raise OtgmError(f"{origin}: {error}" if origin else str(error)) from None


def _checked(user: Layer) -> Config:
    preset = known("preset", str(user.get("preset", "full")), PRESETS)
    defaults = reduce(
        merged, (read_layer(BUNDLE / "workflow" / "config" / f"{name}.yaml") for name in ("full", preset))
    )
    defaults["out"] = Path("results", preset).resolve()
    defaults["data_dir"] = Path(os.environ.get("OTGM_DATA") or USER_CACHE).expanduser().resolve()
    if "seeds" in user:
        defaults = merged(
            defaults, {"experiments": {name: {"seeds": user["seeds"]} for name in CLUSTERING_METHODS}}
        )
    if isinstance(user.get("training"), dict):  # what a user sets wins over the preset's schedules too
        for schedule in defaults["schedules"]:
            for key in user["training"]:
                schedule.get("training", {}).pop(key, None)
    try:
        config = Config(**merged(defaults, user | {"preset": preset}))
    except ValidationError as error:
        raise OtgmError(_explained(error.errors()[0])) from None
    _check_datasets(config)
    _check_methods(config)
    _select(config, user.get("select", {}))
    _check_folders(config)
    return config


def _explained(error: Any) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f"Unknown config key {key!r}. The keys are listed in docs/configuration.md."
    if error["type"] == "missing":
        return f"The config key {key!r} is missing."
    cause = "it should hold `key: value` lines" if error["type"] == "model_type" else error["msg"]
    return f"Bad value {error['input']!r} for the config key {key!r}: {cause}."


def _require(path: Path | None, what: str) -> None:
    if path is not None and not path.exists():
        raise OtgmError(f"The {what} {path} does not exist.")


def _check_datasets(config: Config) -> None:
    built_in = (*KEYPOINT_SETS, *MATRIX_SETS)
    for name, dataset in config.datasets.items():
        if name in built_in and (dataset.table or dataset.matrix):
            raise OtgmError(f"{name!r} is a built-in data set. Give your own another name.")
        if name not in built_in and bool(dataset.table) == bool(dataset.matrix):
            raise OtgmError(f"The data set {name!r} is not built in, so it needs either `table` or `matrix`.")
    config.datasets = {name: Dataset() for name in built_in} | config.datasets


def _check_methods(config: Config) -> None:
    for name, method in config.methods.items():
        if name in (*METHOD_SOURCES, *ALL_CLUSTERING_METHODS) and method.source:
            raise OtgmError(f"{name!r} is a built-in method. Give your own, or its file, another name.")
        if name not in METHOD_SOURCES and not method.source:
            raise OtgmError(f"The method {name!r} is not built in, so it needs a `source` file.")
        if method.source and not Path(method.source).is_absolute():
            method.source = known("method", method.source, METHOD_SOURCES)
    config.methods = {name: Method() for name in METHOD_SOURCES} | config.methods
    for schedule in config.schedules:
        schedule.methods = [known("method", name, config.methods) for name in schedule.methods]
        if schedule.datasets:
            schedule.datasets = [known("data set", name, config.datasets) for name in schedule.datasets]
    beta = config.experiments.beta
    beta.methods = [known("method", name, config.methods) for name in beta.methods]
    for variant in config.experiments.ablation.variants:
        variant.method = known("method", variant.method, config.methods)


def _select(config: Config, chosen: Layer) -> None:
    """What a user declares joins the preset's selection, unless the user selects too."""
    select = config.select
    own_methods = [name for name, method in config.methods.items() if method.source]
    if "datasets" not in chosen:
        select.datasets += [
            name for name, dataset in config.datasets.items() if dataset.table or dataset.matrix
        ]
    if "methods" not in chosen:
        select.methods += own_methods
    choices = {
        "datasets": ("data set", list(config.datasets)),
        "methods": ("method", [*config.methods, *ALL_CLUSTERING_METHODS]),
        "experiments": ("experiment", list(EXPERIMENTS)),
    }
    for key, (kind, names) in choices.items():
        setattr(select, key, list(dict.fromkeys(known(kind, name, names) for name in getattr(select, key))))
    if set(select.methods) <= set(own_methods):
        select.finished_methods = list(METHOD_SOURCES)


def _check_folders(config: Config) -> None:
    for name in config.select.datasets:
        dataset = config.datasets[name]
        for what in ("table", "matrix", "labels"):
            _require(getattr(dataset, what), f"{what} file")
        needs_folder = name not in EMBEDDED_SETS and not (dataset.table or dataset.matrix)
        if needs_folder and config.data_dir != USER_CACHE and not config.data_dir.is_dir():
            raise OtgmError(
                f"The data directory {config.data_dir} does not exist. Create it, or name another."
            )
    for name in config.select.methods:
        if name in config.methods:
            _require(source_file(config, name), "method file")
    _require(config.backbone.weights, "backbone's weights file or folder")
    if config.out.exists() and not config.out.is_dir():
        raise OtgmError(f"The output folder {config.out} is a file.")
    if set("{}") & set(str(config.out)):
        raise OtgmError(f"Snakemake reads braces as wildcards, so the output folder cannot be {config.out}.")


def source_file(config: Config, method: str) -> Path:
    source = config.methods[method].source or method
    return METHOD_SOURCES.get(source, Path(source))

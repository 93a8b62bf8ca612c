"""A preset and the user's layers, merged and checked."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import yaml
from platformdirs import user_cache_path
from pydantic import ValidationError

from otgm.config.layers import Layer, as_layer, merged
from otgm.config.names import BACKBONE_TITLES, BUILT_IN_SOURCES, METHOD_SOURCES, known
from otgm.config.schema import Backbone, Config, Dataset, Method, Schedule, Section, Training
from otgm.datasets.catalogue import DATASETS
from otgm.errors import OtgmError
from otgm.shipped import BUNDLE

PRESETS = ("demo", "full", "paper")
_PLACEMENT_IMPORT = re.compile(rb"^\s*(from|import)\s+otgm(\.|\s+import\s.*\b)placement\b", re.MULTILINE)
AnySection = TypeVar("AnySection", bound=Section)
USER_CACHE = Path(os.environ.get("OTGM_CACHE") or user_cache_path("otgm")).resolve()


@contextmanager
def blaming(origin: str) -> Iterator[None]:
    """Name the user's config files in any message."""
    try:
        yield
    except OtgmError as error:
        raise OtgmError(f"{origin}: {error}" if origin else str(error)) from None


def validated(model: type[AnySection], content: Any, *prefix: str) -> AnySection:
    """`content` is what the config holds under the keys `prefix`."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise OtgmError(_explained(first, ".".join(map(str, [*prefix, *first["loc"]])))) from None


def _lift_limits(preset: Layer, above: Layer) -> None:
    """Where a layer selects data sets or methods, the preset's experiments no longer choose their own."""
    for kind in above["select"] if isinstance(above.get("select"), dict) else ():
        for settings in preset["experiments"].values():
            settings.pop(kind, None)


def _preset(name: str) -> Layer:
    files = (BUNDLE / "workflow" / "config" / f"{each}.yaml" for each in ("full", name))
    full, own = (as_layer(yaml.load(file.read_bytes(), yaml.CSafeLoader), file.parent) for file in files)
    for schedule in [*full["schedules"], *own.get("schedules", [])]:
        schedule.setdefault("origin", "tuned")
    _lift_limits(full, own)
    # A sweep's budget is stated against the preset's own, so it is never inherited.
    return merged(full, own) | {"sweep_training": own.get("sweep_training", {})}


def _yield_to(user: Layer, defaults: Layer) -> None:
    """What a user sets wins over the preset's schedules and limits."""
    if isinstance(user.get("training"), dict):
        for schedule in defaults["schedules"]:
            for key in user["training"]:
                schedule.get("training", {}).pop(key, None)
    if "seeds" in user:
        for settings in defaults["experiments"].values():
            if "seeds" in settings:
                settings["seeds"] = user["seeds"]
    _lift_limits(defaults, user)


def load_config(layers: Iterable[Layer]) -> Config:
    """Later layers win. The names of experiments and their settings are checked by the plan."""
    user: Layer = reduce(merged, layers, {})
    preset = known("preset", str(user.get("preset", "full")), PRESETS)
    defaults = _preset(preset)
    defaults["out"] = Path("results", preset).resolve()
    defaults["data_dir"] = Path(os.environ.get("OTGM_DATA") or USER_CACHE).expanduser().resolve()
    _yield_to(user, defaults)
    config = validated(Config, merged(defaults, user | {"preset": preset}))
    # The tables say where a rate comes from. A job gets a config that has been through here already.
    own_rate = Schedule(training=Training(learning_rate=config.training.learning_rate))
    is_own = config.training.learning_rate != defaults["training"]["learning_rate"]
    if is_own and own_rate not in config.schedules:
        config.schedules.insert(0, own_rate)
    _check_datasets(config)
    _check_methods(config)
    _join_selection(config, user)
    _check_folders(config)
    return config


def _explained(error: Any, key: str) -> str:
    if error["type"] == "extra_forbidden":
        return f"Unknown config key {key!r}. The keys are listed in docs/configuration.md."
    if error["type"] == "missing":
        return f"The config key {key!r} is missing."
    cause = (
        "it should hold `key: value` lines"
        if error["type"] == "model_type"
        else error["msg"].removeprefix("Value error, ")
    )
    return f"Bad value {error['input']!r} for the config key {key!r}: {cause}."


def _require(path: Path | None, what: str) -> None:
    if path is not None and not path.exists():
        raise OtgmError(f"The {what} {path} does not exist.")


def _check_datasets(config: Config) -> None:
    for name, dataset in config.datasets.items():
        # The placement sets are public examples, which users may well have under the same names.
        if name in DATASETS and not DATASETS[name].placement and (dataset.table or dataset.matrix):
            raise OtgmError(f"{name!r} is a built-in data set. Give your own another name.")
        if (dataset.table and dataset.matrix) or not (name in DATASETS or dataset.table or dataset.matrix):
            raise OtgmError(f"The data set {name!r} is not built in, so it needs either `table` or `matrix`.")
    config.datasets = {name: Dataset() for name in DATASETS} | config.datasets


def _check_backbone(backbone: Backbone) -> None:
    """A name of the model hub has a slash. Only loading it can tell whether it exists."""
    if backbone.name and "/" not in backbone.name:
        try:
            backbone.name = known("backbone", backbone.name, BACKBONE_TITLES)
        except OtgmError as error:
            raise OtgmError(f"{error} A model of the hub is named as OWNER/NAME.") from None
    _require(backbone.weights, "backbone's weights file or folder")


def _check_methods(config: Config) -> None:
    _check_backbone(config.backbone)
    for name, method in config.methods.items():
        if name in METHOD_SOURCES and method.source:
            raise OtgmError(f"{name!r} is a built-in method. Give your own, or its file, another name.")
        if name not in BUILT_IN_SOURCES and not method.source:
            raise OtgmError(f"The method {name!r} is not built in, so it needs a `source` file.")
        if method.source and not Path(method.source).is_absolute():
            method.source = known("method", method.source, BUILT_IN_SOURCES)
        _check_backbone(method.backbone)
    config.methods = {name: Method() for name in BUILT_IN_SOURCES} | config.methods
    for schedule in config.schedules:
        if schedule.methods:
            schedule.methods = [known("method", name, config.methods) for name in schedule.methods]
        if schedule.datasets:
            schedule.datasets = [known("data set", name, config.datasets) for name in schedule.datasets]


def _join_selection(config: Config, user: Layer) -> None:
    """Unless a user selects, their own data take the place of the preset's, and their methods join its."""
    select, chosen = config.select, user.get("select", {})
    if "datasets" not in chosen and any(each.table or each.matrix for each in config.datasets.values()):
        select.datasets = list(map(str, user["datasets"]))
    if select.methods is not None and "methods" not in chosen:
        select.methods += [name for name, method in config.methods.items() if method.source]


def selected(kind: str, chosen: list[str] | None, names: Collection[str]) -> list[str]:
    return list(names if chosen is None else dict.fromkeys(known(kind, name, names) for name in chosen))


def _check_folders(config: Config) -> None:
    chosen = [name.strip().lower() for name in config.select.datasets or config.datasets]
    for name, dataset in config.datasets.items():
        if name.lower() not in chosen:  # the plan refuses unknown names
            continue
        for what in ("table", "matrix", "labels"):
            _require(getattr(dataset, what), f"{what} file")
        needs_folder = not (dataset.table or dataset.matrix or DATASETS[name].embedded)
        if needs_folder and config.data_dir != USER_CACHE and not config.data_dir.is_dir():
            raise OtgmError(
                f"The data directory {config.data_dir} does not exist. Create it, or name another."
            )
    if config.out.exists() and not config.out.is_dir():
        raise OtgmError(f"The output folder {config.out} is a file.")
    if set("{}") & set(str(config.out)):
        raise OtgmError(f"Snakemake reads braces as wildcards, so the output folder cannot be {config.out}.")


def source_file(config: Config, method: str) -> Path:
    source = config.methods[method].source or method
    return BUILT_IN_SOURCES.get(source) or Path(source)


def places_keypoints(config: Config, method: str) -> bool:
    """Whether its file imports the placement interface. Planning runs no method's code."""
    source = source_file(config, method)
    return source.suffix == ".py" and source.is_file() and bool(_PLACEMENT_IMPORT.search(source.read_bytes()))


def placement_backbone(config: Config, own: Backbone | None = None) -> Backbone:
    """Placement reads DINOv2's layers, so a shared backbone of another kind is left to matching."""
    own, shared = own or Backbone(), config.backbone
    if own.name:
        return own
    if shared.name == "tiny" or "dinov2" in str(shared.name).lower():
        return Backbone(name=shared.name, weights=own.weights or shared.weights)
    return Backbone(name="dinov2-small", weights=own.weights)


def has_keypoints(config: Config, name: str) -> bool:
    dataset = config.datasets[name]
    return dataset.table is not None or (dataset.matrix is None and DATASETS[name].keypoints)

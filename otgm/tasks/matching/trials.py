"""A trial is a method in one setting. The config decides its budget, options and backbone."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from otgm.config.loading import source_file
from otgm.config.names import BACKBONE_TITLES, IN_BFLOAT16
from otgm.config.schema import NOT_TUNED, SET_BY_USER, Backbone, Config, Schedule
from otgm.config.schema import Training as TrainingKeys
from otgm.errors import OtgmError
from otgm.stored_runs.specs import Training
from otgm.tasks import Experiment
from otgm.tasks.options import Option, resolved_options


@dataclass(frozen=True)
class WholeGraphs:
    """Pairs keep their unshared keypoints. Each keypoint goes missing with the chance `missing`."""

    outliers: int | None = None  # added to each object; None takes the data set's published number
    missing: float = 0.0


@dataclass(frozen=True)
class Trial:
    experiment: Experiment
    method: str
    scheduled_as: str = ""  # another experiment, whose schedules hold for this one too
    sweep: bool = False  # train at `sweep_training`
    steps_factor: float = 1.0  # train for so many times the usual steps
    noise: float = 0.0
    noise_kind: str | None = None  # None takes the config's
    variant: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    whole: WholeGraphs | None = None
    diagnose: bool = False


def is_external(config: Config, method: str) -> bool:
    return source_file(config, method).suffix.lower() == ".csv"


def _lineage(config: Config, method: str) -> list[str]:
    """A variant of a built-in method starts from that one's settings."""
    return [name for name in (config.methods[method].source, method) if name and name in config.methods]


def backbone_of(config: Config, method: str) -> Backbone:
    backbone = config.backbone
    for name in _lineage(config, method):
        own = config.methods[name].backbone
        if own.name not in (None, backbone.name):  # another network has its own weights and resolution
            backbone = Backbone(finetune=backbone.finetune, precision=backbone.precision)
        backbone = backbone.model_copy(update=own.model_dump(exclude_none=True))
    if backbone.finetune and backbone.precision == "bfloat16":
        raise OtgmError(
            f"{method} fine-tunes its backbone, and `precision: bfloat16` is for frozen ones only. "
            f"Set `precision: float32` or `finetune: false` under `methods.{method}.backbone`."
        )
    return backbone


def backbone_title(backbone: Backbone, weights_hash: str) -> str:
    title = BACKBONE_TITLES.get(backbone.name or "", backbone.name)
    resolution = f" at {backbone.resolution} pixels" if backbone.resolution else ""
    weights = f", own weights {weights_hash[:6]}" if weights_hash else ""
    precision = IN_BFLOAT16 if backbone.precision == "bfloat16" else ""
    return f"{title}{resolution}{precision}{weights}, {'fine-tuned' if backbone.finetune else 'frozen'}"


class Settings(NamedTuple):
    training: Training
    options: dict[str, Any]
    rate_origin: str


def _schedules(config: Config, dataset: str, trial: Trial, methods: list[str]) -> list[Schedule]:
    experiments = {trial.experiment.name, trial.scheduled_as}
    return [
        schedule
        for schedule in config.schedules
        if (schedule.methods is None or set(methods) & set(schedule.methods))
        and (not schedule.datasets or dataset in schedule.datasets)
        and (not schedule.experiments or experiments & set(schedule.experiments))
    ]


def settings_of(
    config: Config, dataset: str, trial: Trial, declared: dict[str, Option] | None, parent: str | None
) -> Settings:
    """`declared` are the options of the method's file. It trains as the built-in `parent` that it extends."""
    lineage = _lineage(config, trial.method)
    layers = [(config.training, NOT_TUNED)]
    for schedule in _schedules(config, dataset, trial, [parent]) if parent else []:
        origin = f"{schedule.origin}, as for {parent}" if schedule.methods else schedule.origin
        layers.append((schedule.training, origin))
    options: dict[str, Any] = {}
    for schedule in _schedules(config, dataset, trial, lineage):
        if schedule.methods or not parent:
            layers.append((schedule.training, schedule.origin))
        options |= schedule.options
    for name in lineage:
        layers.append((TrainingKeys(learning_rate=config.methods[name].learning_rate), SET_BY_USER))
        options |= config.methods[name].options
    if trial.sweep:
        layers.append((config.sweep_training, SET_BY_USER))
    layers += [(config.methods[name].training, SET_BY_USER) for name in lineage]

    training: dict[str, Any] = {}
    for layer, origin in layers:
        training |= layer.model_dump(exclude_none=True)
        if layer.learning_rate:
            rate_origin = origin
    training["steps"] = max(round(trial.steps_factor * training["steps"]), 1)
    source = source_file(config, trial.method)
    options = resolved_options(trial.method, source, declared, options | trial.options)
    return Settings(Training(**training), options, rate_origin)

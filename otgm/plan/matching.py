"""The cells of the matching experiments, and the steps behind each."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from otgm.config.loading import known, source_file
from otgm.config.schema import BACKBONE_TITLES, Config
from otgm.errors import OtgmError
from otgm.plan.steps import Steps, has_keypoints
from otgm.store.code import COMPUTED, declared_options
from otgm.store.escaping import file_name
from otgm.store.files import value_hash
from otgm.store.steps import Step

Cell = tuple[dict[str, Any], dict[str, Step]]  # what the tables call it, and its steps by role


@dataclass(frozen=True)
class Trial:
    experiment: str
    method: str
    noise: float = 0.0
    variant: str = ""
    options: dict[str, Any] = field(default_factory=dict)


def _is_external(config: Config, method: str) -> bool:
    return source_file(config, method).suffix.lower() == ".csv"


def _trials(config: Config, method: str) -> Iterator[Trial]:
    """A user's method joins the β sweep if it has a `beta`, and the ablation as it is."""
    yield Trial("accuracy", method)
    if _is_external(config, method):
        return
    settings, own = config.experiments, config.methods[method].source is not None
    yield from (Trial("noise", method, rate) for rate in settings.noise.rates)
    if method in settings.beta.methods or (
        own and "beta" in (declared_options(source_file(config, method)) or {})
    ):
        for rate, beta in product(settings.beta.rates, settings.beta.values):
            yield Trial("beta", method, rate, options={"beta": beta})
    variants = [
        (variant.label, variant.options) for variant in settings.ablation.variants if variant.method == method
    ]
    for rate, (label, options) in product(settings.ablation.rates, variants or [("", {})] * own):
        yield Trial("ablation", method, rate, label, options)


def _resolved_options(method: str, source: Path, given: dict[str, Any]) -> dict[str, Any]:
    """With the defaults filled in, so that two experiments that ask for the same run share it."""
    declared = declared_options(source)
    if declared is None:
        if given and b"Options" not in source.read_bytes():
            raise OtgmError(f"Unknown option {min(given)!r}: the method {method} has no options.")
        return given
    options = {name: default for name, default in declared.items() if default is not COMPUTED}
    for name, value in given.items():
        name = known(f"{method} option", name, declared)
        options[name] = value
        if isinstance(declared[name], float) and type(value) in (int, str):
            with suppress(ValueError):  # YAML reads 1e-3 as text; other text is refused by the method
                options[name] = float(value)
    return options


def _settings(config: Config, dataset: str, trial: Trial) -> tuple[dict[str, Any], dict[str, Any]]:
    """Training settings and method options. A variant of a built-in method starts from that one's."""
    method = config.methods[trial.method]
    lineage = [name for name in (method.source, trial.method) if name in config.methods]
    training = config.training.model_dump()
    options: dict[str, Any] = {}
    for schedule in config.schedules:
        if (
            set(lineage) & set(schedule.methods)
            and (not schedule.datasets or dataset in schedule.datasets)
            and (not schedule.experiments or trial.experiment in schedule.experiments)
        ):
            training |= schedule.training.model_dump(exclude_none=True)
            options |= schedule.options
    for name in lineage:
        training["learning_rate"] = config.methods[name].learning_rate or training["learning_rate"]
        options |= config.methods[name].options
    if trial.experiment != "accuracy":
        training |= config.sweep_training.model_dump(exclude_none=True)
    source = source_file(config, trial.method)
    return training, _resolved_options(trial.method, source, options | trial.options)


def _trained(steps: Steps, dataset: str, trial: Trial, seed: int) -> tuple[dict[str, Any], dict[str, Step]]:
    config = steps.config
    training, method_options = _settings(config, dataset, trial)
    options = {"method": trial.method, "method_options": method_options, "seed": seed}
    options |= {"backbone": config.backbone.name, "finetune": config.backbone.finetune, "training": training}
    context = steps.network_context(trial.method)
    context |= {
        "source": str(source_file(config, trial.method)),
        "checkpoint_seconds": config.checkpoint_seconds,
    }
    images = {"prepare": steps.keypoint_set(dataset)}
    if config.backbone.finetune:
        context["raw"] = context["weights"]
    else:
        images["features"] = steps.features(dataset)
    noise_options = {
        "kind": config.noise_kind if trial.noise else "displace",
        "rate": trial.noise,
        "seed": seed,
    }
    noise = steps.add(
        "noise", file_name(dataset), noise_options, {"prepare": images["prepare"]}, {"subject": dataset}
    )

    name = f"{file_name(dataset)}.{file_name(trial.method)}.seed{seed}"
    # Runs on cached maps are short and share a job; each fine-tuning run gets its own.
    job = (
        "train",
        f"{name}.{value_hash([options, noise_options])[:6]}" if config.backbone.finetune else name,
    )
    train = steps.add("train", name, options, images | {"noise": noise}, context, job)
    predict = steps.add("predict", name, options, images | {"train": train}, context, job)
    scored = {"prepare": images["prepare"], "predict": predict}
    roles = scored | {
        "train": train,
        "score": steps.add("score", name, {}, scored, {"subject": trial.method}, job),
    }
    if trial.experiment == "noise" and trial.noise == config.experiments.noise.diagnose_at:
        roles["diagnose"] = steps.add(
            "diagnose", name, options, images | {"noise": noise, "train": train}, context, job
        )
    beta, state = method_options.get("beta"), "fine-tuned" if config.backbone.finetune else "frozen"
    return {
        "beta": beta if isinstance(beta, float) else None,
        "backbone": f"{BACKBONE_TITLES[config.backbone.name]}, {state}",
        "training": training | {"finetune": config.backbone.finetune},
    }, roles


def _external(steps: Steps, dataset: str, method: str) -> tuple[dict[str, Any], dict[str, Step]]:
    source, prepare = str(source_file(steps.config, method)), steps.keypoint_set(dataset)
    name, context = (
        f"{file_name(dataset)}.{file_name(method)}",
        {"subject": method, "source": source, "raw": source},
    )
    scored = {
        "prepare": prepare,
        "predict": steps.add("external", name, {"method": method}, {"prepare": prepare}, context),
    }
    score = steps.add("score", name, {}, scored, {"subject": method}, ("external", name))
    return {"beta": None, "backbone": "outside code", "training": {}}, scored | {"score": score}


def matching_cells(steps: Steps, methods: list[str]) -> Iterator[Cell]:
    config = steps.config
    datasets = [name for name in config.select.datasets if has_keypoints(config, name)]
    for dataset, method in product(datasets, [name for name in methods if name in config.methods]):
        external = _is_external(config, method)
        trials = [trial for trial in _trials(config, method) if trial.experiment in config.select.experiments]
        for trial, seed in product(trials, [0] if external else dict.fromkeys(config.seeds)):
            details, roles = (
                _external(steps, dataset, method) if external else _trained(steps, dataset, trial, seed)
            )
            yield (
                {
                    "experiment": trial.experiment,
                    "dataset": dataset,
                    "method": method,
                    "variant": trial.variant,
                    "noise": trial.noise,
                    "noise_kind": config.noise_kind,
                    "seed": seed,
                    "own": config.methods[method].source is not None,
                    **details,
                },
                roles,
            )

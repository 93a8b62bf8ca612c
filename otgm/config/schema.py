"""The config's keys and their limits. docs/configuration.md explains them."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from otgm.config.layers import listed


def _no_yes_or_no(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number, not yes or no")
    return value


def _in_lower_case(value: Any) -> str:
    return str(value).strip().lower()


Whole = Annotated[int, BeforeValidator(_no_yes_or_no)]
Number = Annotated[float, BeforeValidator(_no_yes_or_no)]
Share = Annotated[Number, Field(ge=0, le=1)]
Count = Annotated[Whole, Field(ge=1)]
Rate = Annotated[Number, Field(gt=0, allow_inf_nan=False)]
Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Seeds = Annotated[list[Annotated[Whole, Field(ge=0, lt=2**32)]], Field(min_length=1), BeforeValidator(listed)]
Fold = Annotated[Whole, Field(ge=0, le=3)]
Shares = Annotated[list[Share], Field(min_length=1), BeforeValidator(listed)]


SET_BY_USER, NOT_TUNED = "set in the config", "the default, not tuned"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class Dataset(Section):
    table: Path | None = None
    origin: Literal["top", "bottom"] = "top"
    matrix: Path | None = None
    labels: Path | None = None
    clusters: Count | None = None
    protocol: Literal["thinkmatch", "bbgm"] = "thinkmatch"
    layout: Literal["large", "small"] = "large"
    test_pairs: Count | None = None
    mirrors: list[str] | None = None
    title: Title | None = None
    class_titles: dict[str, Title] = {}


class Backbone(Section):
    """Any part of a backbone's settings. A preset gives `name` and `finetune`."""

    name: Annotated[str, Field(min_length=1)] | None = None
    resolution: Count | None = None
    weights: Path | None = None
    finetune: bool | None = None
    precision: Literal["float32", "bfloat16"] | None = None


class Training(Section):
    """Any part of the training settings. A preset's `training` gives them all."""

    steps: Count | None = None
    batch: Annotated[Whole, Field(ge=1, le=256)] | None = None
    width: Annotated[Whole, Field(ge=1, le=2048)] | None = None
    dropout: Annotated[Number, Field(ge=0, lt=1)] | None = None
    learning_rate: Rate | None = None
    backbone_rate: Rate | None = None
    halve_at: list[Share] | None = None
    average_last: Share | None = None
    new_outliers: bool | None = None


class Method(Section):
    source: str | None = None
    options: dict[str, Any] = {}
    learning_rate: Rate | None = None
    training: Training = Training()
    backbone: Backbone = Backbone()
    title: Title | None = None


class Schedule(Section):
    """It holds for all methods, data sets and experiments, unless it names some."""

    methods: list[str] | None = None
    datasets: list[str] | None = None
    experiments: list[str] | None = None
    origin: str = SET_BY_USER  # of its learning rate
    training: Training = Training()
    options: dict[str, Any] = {}


class Selection(Section):
    """None selects all."""

    datasets: list[str] | None = None
    methods: list[str] | None = None
    experiments: list[str] | None = None


class Scope(Section):
    """The built-in data sets and methods that an experiment is limited to. None is all."""

    datasets: list[str] | None = None
    methods: list[str] | None = None


class Variant(Section):
    """A row of an ablation."""

    method: str
    label: str = ""
    options: dict[str, Any] = {}


class Config(Section):
    preset: str
    data_dir: Path
    out: Path
    download: bool
    device: Literal["cpu", "cuda", "auto"]
    threads: Count
    checkpoint_seconds: Annotated[Number, Field(ge=0)]
    seeds: Seeds
    validation_fold: Fold | Annotated[list[Fold], Field(min_length=1)] | None
    noise_kind: Literal["displace", "swap"]
    backbone: Backbone
    training: Training
    sweep_training: Training
    schedules: list[Schedule]
    datasets: dict[str, Dataset]
    methods: dict[str, Method]
    experiments: dict[str, Any]  # each experiment checks its own settings
    select: Selection = Selection()
    baselines: Annotated[Literal["trained", "committed"], BeforeValidator(_in_lower_case)] = "trained"
    published_rows: bool = True

    def selecting(self, **names: list[str]) -> "Config":
        """The same config with other `datasets`, `methods` or `experiments` selected."""
        return self.model_copy(update={"select": self.select.model_copy(update=names)})

    @property
    def folds(self) -> list[int | None]:
        """None stands for the test pairs."""
        folds = self.validation_fold
        return [*dict.fromkeys(folds)] if isinstance(folds, list) else [folds]

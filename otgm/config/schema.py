"""The config's keys and their limits. docs/configuration.md explains them."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from otgm.datasets.catalogue import DATASETS

KEYPOINT_SETS = tuple(name for name, entry in DATASETS.items() if entry.keypoints)
MATRIX_SETS = tuple(name for name, entry in DATASETS.items() if not entry.keypoints)
EMBEDDED_SETS = tuple(name for name, entry in DATASETS.items() if entry.embedded)
CLUSTERING_METHODS = {
    "ari": ("srgwi", "srgwb", "kmeans", "spectral"),
    "gwdr": ("gwdr", "embed-then-cluster", "cluster-then-embed"),
}
BACKBONE_TITLES = {
    "dinov2-small": "DINOv2-small",
    "resnet-50": "ResNet-50",
    "vgg16-bn": "VGG16-BN",
    "vgg16-bn-relu": "VGG16-BN (BBGM's layers)",
    "tiny": "tiny random network",
}

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], Field(min_length=1)]
Shares = Annotated[list[Share], Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Dataset(Section):
    table: Path | None = None
    matrix: Path | None = None
    labels: Path | None = None
    clusters: Count | None = None
    protocol: Literal["thinkmatch", "bbgm"] = "thinkmatch"
    layout: Literal["large", "small"] = "large"
    test_pairs: Count | None = None
    mirrors: list[str] | None = None


class Backbone(Section):
    name: Literal["dinov2-small", "resnet-50", "vgg16-bn", "vgg16-bn-relu", "tiny"]
    weights: Path | None = None
    finetune: bool = False


class Training(Section):
    """Any part of the training settings. A preset's `training` gives them all."""

    steps: Count | None = None
    batch: Annotated[int, Field(ge=1, le=256)] | None = None
    width: Annotated[int, Field(ge=1, le=2048)] | None = None
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    learning_rate: Rate | None = None
    backbone_rate: Rate | None = None
    halve_at: list[Share] | None = None


class Method(Section):
    source: str | None = None
    options: dict[str, Any] = {}
    learning_rate: Rate | None = None


class Schedule(Section):
    methods: list[str]
    datasets: list[str] | None = None
    experiments: list[Literal["accuracy", "noise", "beta", "ablation"]] | None = None
    training: Training = Training()
    options: dict[str, Any] = {}


class Variant(Section):
    method: str
    label: str = ""
    options: dict[str, Any] = {}


class Noise(Section):
    rates: Shares
    diagnose_at: Share


class Beta(Section):
    methods: list[str]
    values: Shares
    rates: Shares


class Ablation(Section):
    variants: list[Variant]
    rates: Shares


class Ari(Section):
    seeds: Seeds


class Gwdr(Ari):
    prototypes: Annotated[list[Annotated[int, Field(ge=2)]], Field(min_length=1)]


class Experiments(Section):
    noise: Noise
    beta: Beta
    ablation: Ablation
    ari: Ari
    gwdr: Gwdr


class Selection(Section):
    datasets: list[str]
    methods: list[str]
    experiments: list[str]
    finished_methods: list[str] = []  # shown where their runs are finished, and never run


class Config(Section):
    preset: str
    data_dir: Path
    out: Path
    download: bool
    device: Literal["cpu", "cuda", "auto"]
    threads: Count
    checkpoint_seconds: Annotated[float, Field(ge=0)]
    seeds: Seeds
    validation_fold: Annotated[int, Field(ge=0, le=3)] | None
    noise_kind: Literal["displace", "swap"]
    backbone: Backbone
    training: Training
    sweep_training: Training
    schedules: list[Schedule]
    datasets: dict[str, Dataset]
    methods: dict[str, Method]
    experiments: Experiments
    select: Selection

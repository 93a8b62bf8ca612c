"""What each stage is asked for, and what it reports back.

A spec holds all that decides a stage's result besides its code and inputs. A field at its default is left
out of run keys, so a default must mean "as before this field existed", and never change.
"""

from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

Precision = Literal["float32", "bfloat16"]
SPECS: dict[str, type["Spec"]] = {}  # by stage


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Spec(Frozen):
    stage: ClassVar[str]
    # Inputs of which only a part counts (see `Facts.parts`). The others count with all their files.
    reads: ClassVar[dict[str, str]] = {}
    describes_data: ClassVar[bool] = False  # its fields count among the settings of every cell that reads it
    reuses: ClassVar[bool] = False  # its stage can take parts of `Work.similar`

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        if "stage" in vars(cls):
            SPECS[cls.stage] = cls

    def options(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


class FetchSpec(Spec):
    stage = "fetch"
    dataset: str


class PrepareSpec(Spec):
    stage = "prepare"
    describes_data = True
    dataset: str
    kind: str  # a built-in set's name, or "table"
    protocol: str = "thinkmatch"
    layout: str = "large"
    origin: str = "top"
    test_pairs: int | None = None
    validation_fold: int | None = None
    whole: bool = False  # pairs keep their unshared keypoints; the crops are those of the filtered set
    outliers: int = 0
    missing: float = 0.0
    paired: bool = True  # False: only the objects, for the audit


class MatrixSpec(Spec):
    stage = "matrix"
    dataset: str
    kind: str  # a built-in set's name, or "matrix"


class FeaturesSpec(Spec):
    stage = "features"
    reads = {"crops": "crops"}
    reuses = True
    backbone: str
    resolution: int | None = None
    precision: Precision = "float32"


class NoiseSpec(Spec):
    stage = "noise"
    reads = {"prepare": "training"}
    kind: str
    rate: float
    seed: int


class Training(Frozen):
    steps: int
    batch: int = 8
    width: int
    dropout: float = 0.0
    learning_rate: float = 1e-3
    backbone_rate: float = 0.0
    halve_at: tuple[float, ...] = ()
    average_last: float = 0.0  # the result is the mean of the weights over this share of the steps
    new_outliers: bool = False  # in each step, added outliers go to new random places


class ModelSpec(Spec):
    """A method on a backbone. The stages that train or use one differ in what they read."""

    method: str
    method_options: dict[str, Any]
    seed: int
    backbone: str
    resolution: int | None = None
    precision: Precision = "float32"
    finetune: bool
    training: Training
    whole: bool = False


class TrainSpec(ModelSpec):
    stage = "train"
    reads = {"prepare": "training", "crops": "training", "features": "training"}


class RejectSpec(ModelSpec):
    stage = "reject"


class PredictSpec(ModelSpec):
    stage = "predict"


class DiagnoseSpec(ModelSpec):
    stage = "diagnose"


class ExternalSpec(Spec):
    stage = "external"
    method: str


class ScoreSpec(Spec):
    stage = "score"


class ClusterSpec(Spec):
    stage = "cluster"
    experiment: str
    method: str
    seed: int
    clusters: int | None = None
    prototypes: tuple[int, ...] = ()  # if given, the method also draws a map of so many prototypes


class LandmarksSpec(Spec):
    stage = "landmarks"
    describes_data = True
    dataset: str
    kind: str  # a built-in set's name, or "table"
    origin: str = "top"
    validation_fold: int | None = None


class PlaceSpec(Spec):
    stage = "place"
    method: str
    method_options: dict[str, Any]
    seed: int
    references: tuple[int, ...]
    backbone: str


class Facts(Frozen):
    """What a stage found out. It is kept in `run.json`, and is no part of the result's hash."""

    device: str = "cpu"
    parts: dict[str, str] = {}  # hashes of parts of the result, for stages that read no more than that


class PrepareFacts(Facts):
    objects: dict[str, int]
    train_pairs: int
    test_pairs: int
    dropped: dict[str, int]
    pairs_hash: str


class MatrixFacts(Facts):
    points: int
    dimensions: int
    classes: int


class NoiseFacts(Facts):
    changed: int
    keypoints: int


class TrainFacts(Facts):
    parameters: int = 0
    steps: int = 0
    training_seconds: float = 0.0
    learns_from_names: bool = False
    shared_keypoints_only: bool = False  # though it is scored on whole graphs


class RejectFacts(Facts):
    rejects: bool
    weights: str  # the sha256 of the weights that the threshold belongs to


class PredictFacts(Facts):
    pairs_per_second: float


class ScoreFacts(Facts):
    correct: int
    keypoints: int
    pairs_hash: str = ""


class ClusterFacts(Facts):
    clusters_used: dict[str, int]


class PlaceFacts(Facts):
    uses_backbone: bool

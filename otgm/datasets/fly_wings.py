"""58 wings of *Drosophila* with 12 landmarks, in a TPS file."""

from otgm.data.collection import Collection
from otgm.datasets.labels import Labels, read_labels
from otgm.datasets.raw import Raw
from otgm.datasets.sources import Source, on_github
from otgm.datasets.user_table import as_collection

COMMIT = "802997fc28fae10444ade844f63b9f83e9f28e58"
SOURCE = Source("fly-wings", on_github("agporto/ml-morph", COMMIT, "", "fly-wings.txt"))


def labels(raw: Raw) -> Labels:
    return read_labels(raw.path / "wings.tps")


def load(raw: Raw) -> Collection:
    return as_collection(labels(raw))

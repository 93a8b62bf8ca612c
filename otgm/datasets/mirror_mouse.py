"""90 frames of a running mouse and its mirror image with 17 keypoints, some of them hidden."""

from otgm.data.collection import Collection
from otgm.datasets.labels import Labels, read_labels
from otgm.datasets.raw import Raw
from otgm.datasets.sources import Source, on_github
from otgm.datasets.user_table import as_collection

COMMIT = "f54c4778ad1cc70af7be940919073793a70f3eef"
SOURCE = Source(
    "mirror-mouse",
    on_github("paninski-lab/lightning-pose", COMMIT, "data/mirror-mouse-example/", "mirror-mouse.txt"),
)


def labels(raw: Raw) -> Labels:
    return read_labels(raw.path / "CollectedData.csv")


def load(raw: Raw) -> Collection:
    return as_collection(labels(raw))

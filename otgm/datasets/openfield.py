"""116 frames of a mouse from above with 4 keypoints, as a DeepLabCut project."""

from otgm.data.collection import Collection
from otgm.datasets.labels import Labels, read_labels
from otgm.datasets.raw import Raw
from otgm.datasets.sources import Source, on_github
from otgm.datasets.user_table import as_collection

COMMIT = "2df0f46c8c8c56c8238b46b3d58384163bafb2f0"
SOURCE = Source(
    "openfield",
    on_github("DeepLabCut/DeepLabCut", COMMIT, "examples/openfield-Pranav-2018-10-30/", "openfield.txt"),
)


def labels(raw: Raw) -> Labels:
    return read_labels(raw.path)


def load(raw: Raw) -> Collection:
    return as_collection(labels(raw))

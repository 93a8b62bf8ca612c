"""The built-in data sets. Planning reads this list, and so never imports a loader's libraries.

A set's module has `load(raw)`, which returns a `Collection` of keypoints or a `Matrix`, and, unless it is
embedded, a `SOURCE` with its addresses. A set for placement also has `labels(raw)`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class BuiltIn:
    module: str
    title: str  # what papers call it
    keypoints: bool = True  # False: a matrix, for clustering
    embedded: bool = False
    placement: bool = False  # its keypoints are there to be placed, and not matched
    outliers: int = 0  # added to every object in partial matching, where all objects have the same keypoints


DATASETS = {
    "warps": BuiltIn("otgm.datasets.warps", "Warps", embedded=True, outliers=10),
    "willow": BuiltIn("otgm.datasets.willow", "Willow", outliers=10),
    "cub": BuiltIn("otgm.datasets.cub", "CUB"),
    "lsp": BuiltIn("otgm.datasets.lsp", "LSP"),
    "animal-pose": BuiltIn("otgm.datasets.animal_pose", "Animal-Pose"),
    "spair71k": BuiltIn("otgm.datasets.spair", "SPair-71k"),
    "voc": BuiltIn("otgm.datasets.voc", "Pascal VOC"),
    "leaves": BuiltIn("otgm.datasets.leaves", "Leaves", embedded=True, placement=True),
    "fly-wings": BuiltIn("otgm.datasets.fly_wings", "Fly wings", placement=True),
    "openfield": BuiltIn("otgm.datasets.openfield", "Open field", placement=True),
    "mirror-mouse": BuiltIn("otgm.datasets.mirror_mouse", "Mirror mouse", placement=True),
    "digits": BuiltIn("otgm.datasets.digits", "Digits", keypoints=False, embedded=True),
    "mnist": BuiltIn("otgm.datasets.mnist", "MNIST", keypoints=False),
    "fashion-mnist": BuiltIn("otgm.datasets.fashion_mnist", "Fashion-MNIST", keypoints=False),
    "coil-20": BuiltIn("otgm.datasets.coil", "COIL-20", keypoints=False),
}


def loader_of(kind: str) -> str:
    """The module that reads a built-in set, or a user's `table` or `matrix`."""
    return DATASETS[kind].module if kind in DATASETS else f"otgm.datasets.user_{kind}"

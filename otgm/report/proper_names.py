"""What papers call the built-in methods, data sets and classes. A user's `title` wins."""

import re

from otgm.datasets.catalogue import DATASETS
from otgm.evaluation.mention import Spelling
from otgm.stored_runs.ledger import Titles

_METHODS = {
    "otgm": "OTGM",
    "otgm-trust": "OTGM-trust",
    "otgm-fused": "OTGM-fused",
    "otgm-atlas": "OTGM-atlas",
    "bbgm": "BBGM",
    "common": "COMMON",
    "common-plus": "COMMON+",
    "asar": "ASAR",
    "infonce": "InfoNCE",
    "hungarian": "Hungarian",
    "ngmv2": "NGMv2",
    "lightglue": "LightGlue",
    "rrwm": "RRWM",
    "url": "URL",
    "otgm-place": "OTGM-place",
    "mean-shape": "Mean shape",
    "nearest": "Nearest feature",
    "dlib": "dlib",
    "srgwi": "srGWI",
    "srgwb": "srGWB",
    "kmeans": "k-means",
    "spectral": "Spectral",
    "leiden": "Leiden",
    "gwdr": "GWDR",
    "gwdr-random": "GWDR, random start",
    "gwdr-pca": "GWDR, PCA",
    "gwdr-kernel-pca": "GWDR, kernel PCA",
    "embed-then-cluster": "Embed, then cluster",
    "cluster-then-embed": "Cluster, then embed",
}
_DATASETS = {name: dataset.title for name, dataset in DATASETS.items()}
_CLASSES = {
    "winebottle": "Wine bottle",
    "diningtable": "Dining table",
    "pottedplant": "Potted plant",
    "tvmonitor": "TV monitor",
}
_AFFINITIES = {"mds": "MDS", "knn": "k-NN", "heat": "Heat", "none": "None"}


def _class_title(name: str) -> str:
    """CUB writes Red-winged Blackbird as `Red_winged_Blackbird`."""
    return _CLASSES.get(name) or name[:1].upper() + re.sub("_(?=[a-z])", "-", name[1:]).replace("_", " ")


def proper_spelling(titles: Titles) -> Spelling:
    names = {
        "method": _METHODS | titles.methods,
        "dataset": _DATASETS | titles.datasets,
        "affinity": _AFFINITIES,
        "variant": {"decoded with the plan, our addition": "decoded with the plan, not in its paper"},
        "mark": {},
    }

    def spelling(kind: str, name: str, dataset: str) -> str:
        if kind != "category":
            return names[kind].get(name, name)
        return titles.classes.get(dataset, {}).get(name) or (
            _class_title(name) if dataset in _DATASETS else name
        )

    return spelling

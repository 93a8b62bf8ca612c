"""The built-in methods and backbones, and finding a name as a user typed it."""

from collections.abc import Collection
from difflib import get_close_matches

from otgm.errors import OtgmError
from otgm.shipped import BUILT_IN_FOLDERS, BUNDLE, PACKAGE

_OURS = ("otgm", "otgm-fused", "otgm-trust", "otgm-atlas")
_BASELINES = (
    "bbgm",
    "common",
    "asar",
    "infonce",
    "hungarian",
    "ngmv2",
    "lightglue",
    "common-plus",
    "rrwm",
    "url",
)
METHOD_SOURCES = {
    name: folder / f"{name.replace('-', '_')}.py"
    for folder, names in zip(BUILT_IN_FOLDERS, (_OURS, _BASELINES), strict=True)
    for name in names
}
PLACEMENT_SOURCES = {
    "otgm-place": PACKAGE / "placement" / "otgm_place.py",
    "mean-shape": BUNDLE / "baselines" / "mean_shape.py",
    "nearest": BUNDLE / "baselines" / "nearest.py",
    "dlib": BUNDLE / "baselines" / "shape_predictor.py",
}
BUILT_IN_SOURCES = METHOD_SOURCES | PLACEMENT_SOURCES
NAME_LEARNERS = ("url", "otgm-atlas")  # for tables in which they were not run, and so could not say so
UNTRAINED = ("hungarian", "rrwm")
BACKBONE_TITLES = {
    "dinov2-small": "DINOv2-small",
    "resnet-50": "ResNet-50",
    "vgg16-bn": "VGG16-BN",
    "vgg16-bn-relu": "VGG16-BN (BBGM's layers)",
    "tiny": "tiny random network",
}
IN_BFLOAT16 = " in bfloat16"  # in a backbone's title


def known(kind: str, name: str, choices: Collection[str]) -> str:
    """`name` as `choices` spells it, whatever its case."""
    if name in choices:
        return name
    for choice in choices:
        if choice.lower() == name.strip().lower():
            return choice
    close = get_close_matches(name, choices, 1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise OtgmError(f"Unknown {kind} {name!r}.{hint} Known: {', '.join(choices) or 'none'}.")

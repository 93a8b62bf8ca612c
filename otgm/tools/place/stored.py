"""A fitted `otgm-place` as tensors and plain values, and back. Its dataclasses' fields are the format."""

from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from otgm.placement.confidence import Calibration
from otgm.placement.locator import Locator, Look
from otgm.placement.otgm_place import OtgmPlace
from otgm.placement.pose import Poses
from otgm.placement.probe import Probe
from otgm.placement.structure import Structure
from otgm.placement.views import as_complex, as_pairs
from otgm.placement.zoom import Zoom

Part = TypeVar("Part", Calibration, Poses, Probe, Structure, Zoom)
_IN_HALVES = ("anchors", "descriptions")  # most of the file, and exact in float16


def _parts(method: OtgmPlace) -> dict[str, Any]:
    locator = method.locator
    parts: dict[str, Any] = {"poses": locator.poses, "calibration": method.calibration}
    for number, look in enumerate(locator.looks):
        parts |= {f"probe{number}": look.probe, f"structure{number}": look.structure}
    return parts | {f"zoom{number}": zoom for number, zoom in enumerate(locator.zooms)}


def as_tensors(method: OtgmPlace) -> dict[str, Tensor]:
    tensors = {}
    for prefix, part in _parts(method).items():
        for name, value in vars(part).items():
            array = np.asarray(value)
            tensor = torch.tensor(as_pairs(array) if np.iscomplexobj(array) else array)
            tensors[f"{prefix}.{name}"] = tensor.half() if name in _IN_HALVES else tensor
    return tensors


def _part(kind: type[Part], prefix: str, tensors: dict[str, Tensor]) -> Part:
    values: dict[str, Any] = {}
    for field in fields(kind):
        tensor = tensors[f"{prefix}.{field.name}"]
        if field.type is Tensor:
            values[field.name] = tensor.float()
        else:
            values[field.name] = tensor.numpy() if tensor.ndim else tensor.item()
    if kind is Poses:
        values["shape"] = as_complex(values["shape"])
    return kind(**values)


def restore(method: OtgmPlace, tensors: dict[str, Tensor]) -> None:
    poses = _part(Poses, "poses", tensors)
    looks = [
        Look(_part(Probe, f"probe{number}", tensors), _part(Structure, f"structure{number}", tensors))
        for number in range(2 if poses.looks_twice else 1)
    ]
    zooms = [_part(Zoom, f"zoom{number}", tensors) for number in range(2)]
    method.locator = Locator(poses, looks, zooms, by_transport=True)
    method.calibration = _part(Calibration, "calibration", tensors)

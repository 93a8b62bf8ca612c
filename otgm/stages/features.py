"""Run a frozen backbone once over every crop. Whole maps are kept, since noise and attacks move keypoints."""

from pathlib import Path

import numpy as np
import torch
from numpy.lib.format import dtype_to_descr, write_array_header_1_0
from tqdm import tqdm

from otgm.nn.backbones import load_backbone, standardise
from otgm.nn.device import choose_device
from otgm.store.steps import Step

CROPS_AT_ONCE = 8


@torch.inference_mode()
def run(step: Step) -> dict[str, str]:
    device = choose_device(step.context["device"])
    if weights := step.context["weights"]:
        step.watched.append(Path(weights))
    backbone = load_backbone(step.options["backbone"], weights).to(device).eval()
    crops = np.load(step.inputs["prepare"] / "crops.npy", mmap_mode="r")
    for start in tqdm(range(0, len(crops), CROPS_AT_ONCE), step.folder.name, unit="batch", mininterval=10):
        maps = backbone(standardise(crops[start : start + CROPS_AT_ONCE]).to(device))
        parts = {f"level-{number}": level for number, level in enumerate(maps.levels)} | {
            "pooled": maps.pooled
        }
        for name, part in parts.items():
            _append(step.folder / f"{name}.npy", part.half().cpu().numpy(), start, len(crops))
    return {"device": str(device)}


def _append(path: Path, rows: np.ndarray, start: int, total: int) -> None:
    # Plain writes, since a memory map answers a full disk with SIGBUS.
    with path.open("ab" if start else "wb") as stream:
        if not start:
            header = {
                "descr": dtype_to_descr(rows.dtype),
                "fortran_order": False,
                "shape": (total, *rows.shape[1:]),
            }
            write_array_header_1_0(stream, header)
        stream.write(rows.tobytes())

"""Run a frozen backbone once over every crop. Whole maps are kept, since noise and attacks move keypoints."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from tqdm import tqdm

from otgm.data.stored_rows import append_rows, rows_hash
from otgm.files import read_json, value_hash
from otgm.helpers import keep_freed_memory
from otgm.nn.backbones import Backbone, load_backbone, standardise
from otgm.nn.device import choose_device
from otgm.stored_runs.specs import Facts, FeaturesSpec
from otgm.stored_runs.steps import Work

CROPS_AT_ONCE = 8
Maps = dict[str, np.ndarray]  # of one crop, by the name of their file


def _known_maps(work: Work[FeaturesSpec]) -> dict[str, Maps]:
    """By the hash of their crop. Validation folds, tuning and the test split hold the same crops."""
    known = {}
    for run in work.similar:
        stored = {path.name: np.load(path, mmap_mode="r") for path in run.folder.glob("*.npy")}
        for row, crop in enumerate(np.load(run.inputs["crops"] / "crops.npy", mmap_mode="r")):
            known[rows_hash(crop)] = {name: maps[row] for name, maps in stored.items()}
    return known


def _computed(backbone: Callable[[], Backbone], crops: np.ndarray, device: torch.device) -> list[Maps]:
    if not len(crops):
        return []
    maps = backbone()(standardise(crops, device))
    parts = {f"level-{number}.npy": level for number, level in enumerate(maps.levels)} | {
        "pooled.npy": maps.pooled
    }
    arrays = {name: part.half().cpu().numpy() for name, part in parts.items()}
    return [{name: array[row] for name, array in arrays.items()} for row in range(len(crops))]


@torch.inference_mode()
def run(work: Work[FeaturesSpec]) -> Facts:
    spec, device, known = work.spec, choose_device(work.context.device), _known_maps(work)

    @cache
    def backbone() -> Backbone:
        return (
            load_backbone(spec.backbone, work.context.weights, spec.resolution, spec.precision)
            .to(device)
            .eval()
        )

    keep_freed_memory()
    crops = np.load(work.inputs["crops"] / "crops.npy", mmap_mode="r")
    for start in tqdm(range(0, len(crops), CROPS_AT_ONCE), work.folder.name, unit="batch", mininterval=2):
        batch = crops[start : start + CROPS_AT_ONCE]
        found = [known.get(rows_hash(crop)) for crop in batch]
        new = iter(_computed(backbone, batch[[maps is None for maps in found]], device))
        rows = [maps or next(new) for maps in found]
        for name in rows[0]:
            append_rows(work.folder / name, np.stack([maps[name] for maps in rows]), start, len(crops))
    trained = read_json(work.inputs["crops"] / "summary.json")["objects"]["train"]
    hashes = [rows_hash(np.load(path, mmap_mode="r")[:trained]) for path in sorted(work.folder.glob("*.npy"))]
    return Facts(device=str(device), parts={"training": value_hash(hashes)})

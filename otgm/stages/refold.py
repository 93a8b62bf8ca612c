"""Feature maps for another validation fold, which holds the same crops in another order."""

import numpy as np

from otgm.data.stored_rows import append_rows, rows_hash
from otgm.store.specs import Facts, RefoldSpec
from otgm.store.steps import Work


def run(work: Work[RefoldSpec]) -> Facts:
    known, wanted = (
        np.load(work.inputs[role] / "crops.npy", mmap_mode="r") for role in ("known_crops", "crops")
    )
    row_of = {rows_hash(crop): row for row, crop in enumerate(known)}
    rows = [row_of[rows_hash(crop)] for crop in wanted]
    for path in work.inputs["known_features"].glob("*.npy"):
        maps = np.load(path, mmap_mode="r")
        for place, row in enumerate(rows):
            append_rows(work.folder / path.name, maps[row : row + 1], place, len(rows))
    return Facts()

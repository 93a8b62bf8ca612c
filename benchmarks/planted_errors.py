"""How high the audit ranks errors that we plant: `python -m benchmarks.planted_errors DATASET KIND [SEED …]`.

KIND is a number of pixels, by which one keypoint is moved in each of ten objects, or `swap`: two keypoints
exchange their names, a left and a right one if the set has sides. The data directory is $OTGM_DATA.
"""

import sys

import numpy as np
import pandas as pd

from otgm.config.loading import load_config
from otgm.data.prepared import BOX_COLUMNS
from otgm.nn.atlas import mirrored_slots
from otgm.nn.frame import FRAME
from otgm.placement.features import remembering
from otgm.tools.audit import ranked_labels
from otgm.tools.audit.suspects import read_annotations
from otgm.tools.one_dataset import OneDataset

OBJECTS = 10


def planted(table: pd.DataFrame, kind: str, seed: int) -> pd.DataFrame:
    """`table` has its positions in the frames of the crops."""
    random, table = np.random.default_rng(seed), table.assign(planted=False)
    for number in random.choice(table["object"].unique(), OBJECTS, replace=False):
        own = table["keypoint"][table["object"] == number]
        if kind == "swap":
            sided = [pair for pair in enumerate(mirrored_slots(tuple(own))) if pair[0] != pair[1]]
            rows = own.index[random.choice(sided) if sided else random.choice(len(own), 2, replace=False)]
            table.loc[rows, "keypoint"] = own[rows[::-1]].to_numpy()
        else:
            rows, angle = own.index[[random.integers(len(own))]], random.uniform(0, 2 * np.pi)
            box = table.loc[rows, list(BOX_COLUMNS)].to_numpy(float)[0]
            move = float(kind) * np.array([np.cos(angle), np.sin(angle)])
            table.loc[rows, ["x", "y"]] += move * FRAME / (box[2:] - box[:2])
        table.loc[rows, "planted"] = True
    return table


def main(dataset: str, kind: str, *seeds: str) -> None:
    data = OneDataset(load_config([{"select": {"datasets": [dataset]}}]), paired=False)
    with data.locked(), remembering({}):
        table, collection = read_annotations(data.prepared()), data.collection()
        for seed in map(int, seeds or "012"):
            ranked, limit, _ = ranked_labels(data, planted(table, kind, seed), collection)
            ranked = ranked.reset_index(drop=True)
            ranks = [int(row) + 1 for row in ranked[ranked["planted"]].drop_duplicates("object").index]
            called = ranked[ranked["trust"] < limit]
            print(f"seed {seed}: ranks {ranks} of {len(ranked):,};", end=" ")
            print(
                f"the verdict calls {len(called)} wrong, {called['planted'].sum()} of them planted",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

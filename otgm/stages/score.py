"""Predictions against the truth: `scores.csv` has a row a frozen pair. Unmatched points count as wrong."""

import numpy as np

from otgm.data.prepared import FrozenPairs
from otgm.errors import OtgmError
from otgm.store.files import write_text
from otgm.store.steps import Step


def run(step: Step) -> dict:
    offsets = FrozenPairs.load(step.inputs["prepare"] / "test.npz").offsets
    truth = np.load(step.inputs["prepare"] / "truth.npy")
    matching = np.load(path := step.inputs["predict"] / "matching.npy")
    if matching.shape != truth.shape:
        raise OtgmError(
            f"{path} has shape {matching.shape}, but the frozen pairs have {len(truth)} keypoints."
        )
    correct = np.add.reduceat((matching == truth).astype(np.int64), offsets[:-1])
    rows = (f"{right},{total}\n" for right, total in zip(correct, np.diff(offsets), strict=True))
    write_text(step.folder / "scores.csv", "correct,keypoints\n" + "".join(rows))
    return {"correct": int(correct.sum()), "keypoints": len(truth)}

"""Noisy training points, the same for all methods, and the mask of the changed ones, for analysis only."""

import numpy as np

from otgm.data.corruption import corrupt
from otgm.data.prepared import TrainingSet
from otgm.store.files import replacing
from otgm.store.steps import Step


def run(step: Step) -> dict:
    training = TrainingSet.load(step.inputs["prepare"] / "train.npz")
    points, mask = corrupt(training, step.options["kind"], step.options["rate"], step.options["seed"])
    for name, array in ("points.npy", points), ("mask.npy", mask):
        with replacing(step.folder / name) as path:
            np.save(path, array)
    return {"changed": int(mask.sum()), "keypoints": len(mask)}

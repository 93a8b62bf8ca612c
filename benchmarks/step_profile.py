"""Where the time of a COMMON training step goes: `python -m benchmarks.step_profile`."""

import cProfile
import pstats
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from baselines.common import Common, Options
from benchmarks.harness import RESULTS, ROUNDS
from benchmarks.spline import NODES, SPREAD
from otgm.api import FeatureMaps
from otgm.data.batches import ImageStore, TrainingBatches
from otgm.data.prepared import TrainingSet
from otgm.files import write_text
from otgm.nn.encoder import Encoder
from otgm.stages.trainer import Trainer
from otgm.stored_runs.specs import Training

OUT = RESULTS / "step-profile.csv"
WIDTH, PAIRS, STEPS = 256, 8, 5
OBJECTS, SIDE, CHANNELS = 100, 16, 384  # Willow's training set under DINOv2-small
TRAINING = Training(steps=10_000, width=WIDTH, learning_rate=0.002)
WHOLE, PRODUCTS = "whole step", "matrix products of the encoder and the head"
FUNCTIONS = {
    WHOLE: "advance",
    PRODUCTS: "multiply",
    "Adam": "_fused_adam",
    "teacher's average": "follow",
    "drawing the batch": "draw",
    "sampling the maps": "read",
}


def _batches() -> TrainingBatches:
    cells = torch.nn.functional.normalize(torch.randn(OBJECTS, SIDE, SIDE, CHANNELS), dim=3).half()
    objects = np.arange(OBJECTS)
    training = TrainingSet(
        objects=objects,
        category=0 * objects,
        offsets=NODES * np.arange(OBJECTS + 1),
        labels=np.tile(np.arange(NODES), OBJECTS),
        points=np.random.default_rng(0).uniform(0, SPREAD, (OBJECTS * NODES, 2)).astype(np.float32),
        pairs=np.transpose(np.triu_indices(OBJECTS, 1)),
    )
    maps = FeatureMaps((cells,), cells[:, 0, 0], torch.arange(OBJECTS))
    return TrainingBatches(training, ImageStore(maps), PAIRS, 0)


def training_steps() -> Callable[[], None]:
    """Each call takes some steps, from drawing the batch to moving the teacher."""
    torch.set_flush_denormal(True)  # as a job does
    torch.manual_seed(0)
    matcher = Common(Encoder(CHANNELS, CHANNELS, WIDTH, 0.5), Options())
    trainer = Trainer(matcher, _batches(), TRAINING)

    def steps() -> None:
        for _ in range(STEPS):
            trainer.advance()

    return steps


def milliseconds(steps: Callable[[], object]) -> dict[str, float]:
    """Of each part, in a step of the fastest round."""
    rounds = []
    for _ in range(2 * ROUNDS):
        with cProfile.Profile() as profile:
            steps()
        called = pstats.Stats(profile).get_stats_profile().func_profiles
        rounds.append({part: 1000 * called[name].cumtime / STEPS for part, name in FUNCTIONS.items()})
    return min(rounds, key=lambda parts: parts[WHOLE])


def main() -> None:
    torch.set_num_threads(1)
    steps = training_steps()
    with threadpool_limits(1):
        parts = milliseconds(steps)
        parts["other layers, losses and Python"] = 2 * parts[WHOLE] - sum(parts.values())
    table = pd.Series(parts, name="ms").rename_axis("part").round(1)
    write_text(OUT, table.to_csv())
    print(table.to_string())


if __name__ == "__main__":
    main()

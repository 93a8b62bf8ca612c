"""A COMMON training step on cached maps, against the first release."""

from collections.abc import Callable

import numpy as np
import torch

from baselines.common import Common, Options
from benchmarks.released import compare_with_release
from benchmarks.spline import NODES, SPREAD
from otgm.api import FeatureMaps
from otgm.data.batches import ImageStore, TrainingBatches
from otgm.data.prepared import TrainingSet
from otgm.nn.encoder import Encoder

WIDTH, PAIRS, STEPS = 256, 8, 5
OBJECTS, SIDE, CHANNELS = 100, 16, 384  # Willow's training set under DINOv2-small
SETTINGS = {"steps": 10_000, "learning_rate": 0.002, "backbone_rate": 0.00002, "halve_at": [0.6]}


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


def _steps(trainer_class: type, settings: object) -> Callable[[], list[float]]:
    """Each call takes some steps, from drawing the batch to moving the teacher, and returns their losses."""
    torch.set_flush_denormal(True)  # as a job does
    torch.manual_seed(0)
    matcher = Common(Encoder(CHANNELS, CHANNELS, WIDTH, 0.5), Options())
    trainer = trainer_class(matcher, _batches(), settings)

    def steps() -> list[float]:
        for _ in range(STEPS):
            trainer.advance()
        return trainer.losses[-STEPS:]

    return steps


def ours() -> Callable[[], list[float]]:
    from otgm.stages.trainer import Trainer
    from otgm.store.specs import Training

    return _steps(Trainer, Training.model_validate(SETTINGS | {"width": WIDTH}))


def release() -> Callable[[], list[float]]:
    from otgm.stages.train import Trainer

    return _steps(Trainer, SETTINGS)


def case() -> dict:
    def agreement(found: list[float], expected: list[float]) -> float:
        return 1 - float(np.abs(np.divide(found, expected) - 1).max())

    row = compare_with_release(ours, release, agreement, bar=0.99)
    return row | {column: row[column] / STEPS for column in ("ours_s", "peer_s") if column in row}


def cases() -> dict[str, Callable[[], dict]]:
    return {"step-common": case}

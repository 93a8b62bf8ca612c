"""The contract that every method keeps, as a function to call from a test."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from otgm.api import FeatureMaps, Matcher, PairBatch
from otgm.data.batches import ImageStore, TrainingBatches, annotations
from otgm.data.prepared import TrainingSet
from otgm.errors import OtgmError
from otgm.methods.plugin import checked_prediction
from otgm.nn.frame import FRAME
from otgm.stages.models import new_matcher
from otgm.stages.train import Trainer

__all__ = ["check_method"]

_OBJECTS, _KEYPOINTS, _CHANNELS = 8, 7, 24
_TRAINING = {
    "steps": 40,
    "width": 16,
    "dropout": 0.1,
    "learning_rate": 5e-3,
    "backbone_rate": 0,
    "halve_at": [],
}
_SIZES = ((7, 7), (5, 7), (7, 4), (2, 3), (1, 1), (1, 4))

_Pair = tuple[np.ndarray, np.ndarray]


def _made_up_set(random: np.random.Generator) -> tuple[TrainingSet, ImageStore]:
    """Objects of one shape, whose keypoints each have their own feature."""
    shape = random.uniform(30, FRAME - 30, (_KEYPOINTS, 2))
    points = torch.tensor(shape + random.normal(0, 6, (_OBJECTS, _KEYPOINTS, 2)), dtype=torch.float32)
    centres = (torch.arange(16) + 0.5) * FRAME / 16
    nearness = (-torch.cdist(torch.cartesian_prod(centres, centres).flip(1), points) / 8).softmax(2)
    cells = nearness @ torch.randn(_KEYPOINTS, _CHANNELS) + 0.3 * torch.randn(_OBJECTS, 256, _CHANNELS)
    level = functional.normalize(cells, dim=2).unflatten(1, (16, 16))
    training = TrainingSet(
        objects=np.arange(_OBJECTS),
        category=np.zeros(_OBJECTS, int),
        offsets=np.arange(_OBJECTS + 1) * _KEYPOINTS,
        labels=np.tile(np.arange(_KEYPOINTS), _OBJECTS),
        points=points.flatten(0, 1).numpy(),
        pairs=np.column_stack(np.triu_indices(_OBJECTS, 1)),
    )
    return training, ImageStore(FeatureMaps((level,), level.amax((1, 2)), torch.arange(_OBJECTS)))


def _answers(matcher: Matcher, store: ImageStore, pairs: dict[int, _Pair]) -> list[np.ndarray]:
    """Pair p shows objects p and p + 1."""
    rows = np.array(list(pairs))
    batch = PairBatch(
        *(store.graphs(rows + side, [pair[side] for pair in pairs.values()]) for side in (0, 1))
    )
    with torch.no_grad():
        return [
            part.numpy() for part in checked_prediction(matcher, batch).split(batch.source.sizes.tolist())
        ]


def _check(source: Path, options: dict[str, Any]) -> None:
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    training, store = _made_up_set(random)
    matcher = new_matcher(
        {"seed": 0, "training": _TRAINING, "method_options": options}, {"source": source}, store
    )
    if matcher.learns:
        matcher.prepare(annotations(training, store))
        trainer = Trainer(matcher, TrainingBatches(training, store, 4, 0), _TRAINING)
        for _ in range(trainer.settings["steps"]):
            trainer.advance()
    matcher.eval()
    points = training.points.reshape(_OBJECTS, _KEYPOINTS, 2)
    pairs = {p: (points[p, :n], points[p + 1, :m]) for p, (n, m) in enumerate(_SIZES)}
    for (p, pair), answer in zip(pairs.items(), _answers(matcher, store, pairs), strict=True):
        graphs = f"graphs of {len(pair[0])} and {len(pair[1])} keypoints"
        if not np.array_equal(answer, _answers(matcher, store, {p: pair})[0]):
            raise OtgmError(f"The matching of {graphs} depends on the other pairs in the batch.")
        for _ in range(3):
            first, second = (random.permutation(len(side)) for side in pair)
            (shuffled,) = _answers(matcher, store, {p: (pair[0][first], pair[1][second])})
            if not np.array_equal(answer[first], np.where(shuffled < 0, -1, second[shuffled])):
                raise OtgmError(f"The matching of {graphs} depends on the order of the keypoints.")


def check_method(source: str | Path, options: dict[str, Any] | None = None) -> None:
    """Train the method in the file `source` briefly on made-up graphs, then test what it predicts.

    Raises AssertionError unless the loss is finite and the answers are valid matchings, for unequal and tiny
    graphs too, that depend neither on the order of the keypoints nor on the rest of the batch.
    """
    try:
        with torch.random.fork_rng(devices=[]):
            _check(Path(source).resolve(), options or {})
    except OtgmError as error:
        raise AssertionError(f"{source}: {error}") from None

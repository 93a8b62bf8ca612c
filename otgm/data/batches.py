"""A prepared keypoint set as batches of graphs. Images and maps stay on disk until a batch needs them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from otgm.api import Annotations, FeatureMaps, Graphs, Images, PairBatch, Targets
from otgm.data.prepared import FrozenPairs, TrainingSet
from otgm.nn.backbones import standardise
from otgm.nn.graphs import build_graphs

# Edge affinities grow with the product of both graphs' sizes, so large graphs go in small batches.
TEST_NODE_PAIRS = 8_000


def _mapped(path: Path) -> torch.Tensor:
    return torch.from_numpy(np.load(path, mmap_mode="c"))


def cached_maps(features: Path) -> FeatureMaps:
    pooled = _mapped(features / "pooled.npy")
    return FeatureMaps(
        tuple(map(_mapped, sorted(features.glob("level-*.npy")))), pooled, torch.arange(len(pooled))
    )


@dataclass(frozen=True)
class ImageStore:
    """The objects of a set: a frozen backbone's maps, or uint8 crops for a fine-tuned one."""

    content: FeatureMaps | np.ndarray
    device: torch.device | str = "cpu"

    def images(self, rows: np.ndarray) -> Images:
        if isinstance(self.content, FeatureMaps):
            return replace(self.content, rows=torch.as_tensor(rows, dtype=torch.long))
        return standardise(self.content[rows]).to(self.device)

    def graphs(self, rows: np.ndarray, points: list[np.ndarray]) -> Graphs:
        return build_graphs(points, self.images(rows), self.device)


def annotations(training: TrainingSet, store: ImageStore) -> Annotations:
    return Annotations(
        points=torch.as_tensor(training.points, device=store.device),
        labels=torch.as_tensor(training.labels, dtype=torch.long),
        offsets=torch.as_tensor(training.offsets, dtype=torch.long),
        category=torch.as_tensor(training.category, dtype=torch.long),
        images=lambda objects: store.images(training.objects[objects.numpy()]),
    )


class TrainingBatches:
    """Draws a class uniformly, then one of its pairs. A batch depends on the seed and the step alone."""

    def __init__(self, training: TrainingSet, store: ImageStore, size: int, seed: int) -> None:
        self.training, self.store, self.size, self.seed = training, store, size, seed
        category = training.category[training.pairs[:, 0]]
        self.classes = [training.pairs[category == number] for number in np.unique(category)]

    def _shared_keypoints(self, pair: np.ndarray) -> list[np.ndarray]:
        rows = [np.arange(*self.training.offsets[end : end + 2]) for end in pair]
        shared = (self.training.labels[rows[0], None] == self.training.labels[rows[1]]).nonzero()
        return [own[common] for own, common in zip(rows, shared, strict=True)]

    def draw(self, step: int, progress: float) -> tuple[PairBatch, Targets]:
        random = np.random.default_rng([self.seed, step])
        classes = [self.classes[number] for number in random.integers(len(self.classes), size=self.size)]
        pairs = np.array([random.permutation(pairs[random.integers(len(pairs))]) for pairs in classes])
        source_ids, target_ids, partners, start = [], [], [], 0
        for pair in pairs:
            source, target = self._shared_keypoints(pair)
            source_order, target_order = random.permutation(len(source)), random.permutation(len(target))
            source_ids.append(source[source_order])
            target_ids.append(target[target_order])
            partners.append(start + target_order.argsort()[source_order])
            start += len(target)
        sides = [
            self.store.graphs(self.training.objects[objects], [self.training.points[rows] for rows in ids])
            for objects, ids in zip(pairs.T, (source_ids, target_ids), strict=True)
        ]
        partner, source_rows, target_rows = (
            torch.as_tensor(np.concatenate(parts), device=self.store.device)
            for parts in (partners, source_ids, target_ids)
        )
        return PairBatch(*sides), Targets(partner, source_rows, target_rows, progress)


def frozen_batches(pairs: FrozenPairs, store: ImageStore) -> Iterator[PairBatch]:
    """The frozen pairs in their stored order."""
    largest = int(np.diff(pairs.offsets).max())
    size = max(1, min(32 if isinstance(store.content, FeatureMaps) else 8, TEST_NODE_PAIRS // largest**2))
    source_points, target_points = (
        np.split(points, pairs.offsets[1:-1]) for points in (pairs.source_points, pairs.target_points)
    )
    for start in range(0, len(pairs.source), size):
        part = slice(start, start + size)
        yield PairBatch(
            store.graphs(pairs.source[part], source_points[part]),
            store.graphs(pairs.target[part], target_points[part]),
        )

"""Training and test batches, where not every keypoint has a partner."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from otgm.api import FeatureMaps
from otgm.data.batches import ImageStore, TrainingBatches, annotations, frozen_batches, without_outliers
from otgm.data.prepared import FrozenPairs, TrainingSet
from otgm.nn.backbones import standardise

LABELS = [[0, -1, 1, 2, -1], [-1, 2, 3, 1], [1, 0, 3, 2, -1, -1]]
STORE = ImageStore(FeatureMaps((torch.zeros(3, 2, 2, 1),), torch.zeros(3, 1), torch.arange(3)))
TRAINING = TrainingSet(
    objects=np.arange(3),
    category=np.zeros(3, int),
    offsets=np.array([0, 5, 9, 15]),
    labels=np.concatenate(LABELS),
    points=np.random.default_rng(0).uniform(0, 256, (15, 2)).astype(np.float32),
    pairs=np.array([[0, 1], [0, 2], [1, 2]]),
    names=np.array([["eye", "ear", "paw", "tail", ""]]),
)


@pytest.mark.parametrize("whole", [False, True])
def test_partners_are_the_equal_labels_and_outliers_have_none(whole):
    batch, targets = TrainingBatches(TRAINING, STORE, 12, 0, whole).draw(0, 1.0)
    sides = []
    for graphs, ids in ((batch.source, targets.source_ids), (batch.target, targets.target_ids)):
        np.testing.assert_array_equal(graphs.points, TRAINING.points[ids])
        sides.append([TRAINING.labels[own.numpy()].tolist() for own in ids.split(graphs.sizes.tolist())])
    expected, start = [], 0
    for source, target, *objects in zip(
        *sides, batch.source.images.rows, batch.target.images.rows, strict=True
    ):
        full = [sorted(LABELS[number]) for number in objects]
        shared = sorted((set(full[0]) & set(full[1])) - {-1})
        assert [sorted(source), sorted(target)] == (full if whole else [shared, shared])
        expected += [start + target.index(label) if label in shared else -1 for label in source]
        start += len(target)
    assert targets.partner.tolist() == expected
    assert all(len(set(map(tuple, side))) > 3 for side in sides)  # each draw is shuffled anew


def test_removing_the_outliers_changes_no_batch_of_shared_keypoints():
    clean = without_outliers(TRAINING)
    assert (clean.labels.min(), clean.offsets.tolist()) == (0, [0, 3, 6, 10])
    (before, _), (after, targets) = (
        TrainingBatches(each, STORE, 6, 0).draw(3, 1.0) for each in (TRAINING, clean)
    )
    assert torch.equal(before.target.points, after.target.points)
    assert torch.equal(annotations(clean, STORE).points[targets.source_ids], after.source.points)


def test_annotations_carry_the_names_where_the_set_has_them():
    assert annotations(TRAINING, STORE).names == (("eye", "ear", "paw", "tail"),)
    assert annotations(replace(TRAINING, names=np.empty((0, 0), str)), STORE).names == ()


def test_frozen_pairs_may_have_sides_of_unequal_size():
    pairs = FrozenPairs(
        source=np.array([0, 1]),
        target=np.array([1, 2]),
        offsets=np.array([0, 5, 9]),
        source_points=TRAINING.points[:9],
        target_points=TRAINING.points[5:],
        target_offsets=np.array([0, 4, 10]),
    )
    (batch,) = frozen_batches(pairs, STORE)
    assert (batch.source.sizes.tolist(), batch.target.sizes.tolist()) == ([5, 4], [4, 6])
    np.testing.assert_array_equal(batch.target.points, TRAINING.points[5:])


CROPS = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), dtype=np.uint8)


def test_crops_are_read_ahead_by_another_thread():
    readers = []

    class Watched(np.ndarray):
        def __getitem__(self, rows):
            readers.append(threading.current_thread())
            return np.asarray(self)[rows]

    batches = TrainingBatches(TRAINING, ImageStore(CROPS.view(Watched)), 4, 0)
    for step in range(6):
        batches.draw(step, 1.0)
    assert readers.count(threading.current_thread()) == 1  # the first step's
    assert len(readers) in (6, 7)


def test_a_batch_of_crops_does_not_depend_on_the_steps_before_it():
    of_crops, of_maps = (TrainingBatches(TRAINING, store, 4, 0) for store in (ImageStore(CROPS), STORE))
    for step in (0, 1, 2, 7, 8, 8, 1):
        (found, _), (expected, _) = of_crops.draw(step, 1.0), of_maps.draw(step, 1.0)
        for ours, theirs in ((found.source, expected.source), (found.target, expected.target)):
            assert torch.equal(ours.points, theirs.points)
            assert torch.equal(ours.images, standardise(CROPS[theirs.images.rows]))

"""With a fine-tuned backbone, everything but a training step encodes each image once."""

import copy
import gc
import tracemalloc
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from made_up import draw
from suite import folders, problems, run_here, small, work_in

from otgm.data.batches import frozen_batches
from otgm.data.prepared import FrozenPairs
from otgm.match import match_images, track_images
from otgm.nn.backbones import load_backbone, standardise
from otgm.nn.backbones.built_in import Tiny
from otgm.stages import diagnose, predict, reject, train
from otgm.stages.map_cache import encoding_once
from otgm.stages.models import image_store, trained_matcher

CROPS = np.random.default_rng(0).integers(0, 256, (4, 256, 256, 3), dtype=np.uint8)
FINE_TUNED = {"backbone": {"finetune": True}, "training": {"steps": 1, "batch": 4}}


@pytest.fixture
def encoded(monkeypatch):
    """How often each backbone has encoded each image, outside training."""
    counts, extract = Counter(), Tiny.extract

    def counted(backbone, pixels):
        if not backbone.training:
            counts.update((id(backbone), hash(image.numpy().tobytes())) for image in pixels)
        return extract(backbone, pixels)

    monkeypatch.setattr(Tiny, "extract", counted)
    return counts


@pytest.fixture(scope="module")
def plan(table, tmp_path_factory):
    settings = {
        "select": {"experiments": ["partial", "noise"]},
        "experiments": {"noise": {"rates": [0.3]}},
        "sweep_training": FINE_TUNED["training"],
        "validation_fold": 0,
    }
    plan = run_here(small(tmp_path_factory.mktemp("out"), table, **FINE_TUNED, **settings))
    assert not problems(plan)
    return plan


@pytest.mark.parametrize("stage", [train, reject, predict, diagnose], ids=lambda stage: stage.__name__)
def test_a_stage_encodes_each_image_once(plan, encoded, stage, tmp_path, monkeypatch):
    monkeypatch.setattr(diagnose, "TRAINING_PAIRS", 24)
    work = work_in(plan, folders(plan, stage.__name__.rpartition(".")[2])[0])
    stage.run(replace(work, folder=tmp_path))
    assert len(encoded) > 1
    assert set(encoded.values()) == {1}


@torch.no_grad()
def test_the_matching_is_that_of_encoding_every_pair_anew(plan, encoded):
    (folder,) = (each for each in folders(plan, "predict") if not work_in(plan, each).spec.whole)
    work = work_in(plan, folder)
    store, pairs = image_store(work), FrozenPairs.load(work.inputs["prepare"] / "test.npz")
    matcher = trained_matcher(work, store)
    found = [matcher.predict(batch)[batch.source.mask] for batch in frozen_batches(pairs, store)]
    assert encoded.total() == 2 * len(pairs.source)
    np.testing.assert_array_equal(np.load(folder / "matching.npy"), torch.cat(found))


def test_matching_ones_own_images_encodes_each_once(plan, encoded, tmp_path):
    images, random = [tmp_path / f"{number}.png" for number in range(4)], np.random.default_rng(0)
    points, run = [list(draw(image, random).values()) for image in images], folders(plan, "train")[0]
    track_images(images, points, run=run)
    assert list(encoded.values()) == [1] * 4
    encoded.clear()
    match_images(images[0], points[0], images[1], points[1], run=run)
    assert list(encoded.values()) == [1] * 2


@torch.no_grad()
def test_changed_pixels_and_a_second_backbone_get_their_own_maps():
    student = load_backbone("tiny").eval()
    teacher = copy.deepcopy(student)
    teacher.layers[1].weight.neg_()
    pixels = standardise(CROPS[[0, 1, 0, 2]])
    calls = [(student, pixels[:2]), (student, pixels), (teacher, pixels), (student, pixels.flip(3))]
    with encoding_once(student, teacher):
        found = [backbone(images) for backbone, images in calls]
    for maps, (backbone, images) in zip(found, calls, strict=True):
        torch.testing.assert_close(vars(maps), vars(backbone(images)))


def test_gradients_still_reach_the_pixels_and_new_weights_count_afterwards():
    backbone, pixels = load_backbone("tiny").eval(), standardise(CROPS[:1]).requires_grad_()
    with encoding_once(backbone):
        with torch.no_grad():
            before = backbone(pixels).pooled
        backbone(pixels).pooled.sum().backward()
    assert pixels.grad.any()
    with torch.no_grad():
        backbone.layers[3].bias += 1
        torch.testing.assert_close(backbone(pixels).pooled, before + 1)


@torch.no_grad()
def test_the_maps_leave_the_memory_and_no_file_stays(tmp_path):
    backbone, pixels = load_backbone("tiny").eval(), standardise(CROPS[:1])
    with encoding_once(backbone, folder=tmp_path):
        size = backbone(pixels).levels[0].nbytes
        before = tensor_bytes()
        tracemalloc.start()  # it sees NumPy's arrays, and not torch's
        for shift in range(40):
            backbone(pixels + shift)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert held + tensor_bytes() - before < 4 * size
    assert not any(tmp_path.iterdir())


def tensor_bytes():
    tensors = (each for each in gc.get_objects() if type(each) is torch.Tensor)
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)

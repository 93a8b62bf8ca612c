"""OTGM's denoiser and its training with unmatched keypoints, and trust's repair."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch.nn import functional

from otgm.api import PairBatch
from otgm.config.names import METHOD_SOURCES
from otgm.data.batches import TrainingBatches, annotations, without_outliers
from otgm.data.corruption import corrupt
from otgm.methods.trust import judge
from otgm.nn.denoiser import DECOY_DISTANCE, decoy_points
from otgm.testing import check_method


@pytest.fixture(scope="module")
def noisy(zoo):
    points, displaced = corrupt(zoo.training, "displace", 0.3, 0)
    return zoo.with_points(points), displaced


def with_outliers(training):
    return replace(training, labels=np.where(np.arange(len(training.labels)) % 7, training.labels, -1))


def gradient(matcher, batch, targets, part):
    torch.manual_seed(1)
    matcher.train().loss(batch, targets).backward()
    return torch.cat([parameter.grad.flatten() for parameter in part.parameters()])


def test_decoys_stay_in_the_frame_and_move_as_far_as_promised():
    torch.manual_seed(0)
    decoys = decoy_points(256 * torch.rand(2000, 2))
    assert decoys.min() >= 0 and decoys.max() <= 256
    distances = (decoy_points(torch.full((2000, 2), 128.0)) - 128).norm(dim=1)
    assert (distances.min(), distances.max()) == pytest.approx(DECOY_DISTANCE, abs=0.5)


def test_the_denoiser_removes_the_edges_of_displaced_keypoints(noisy):
    zoo, displaced = noisy
    matcher = zoo.trained("otgm", 80, beta=0, transport_weight=0)
    graphs = zoo.store.graphs(zoo.training.objects, np.split(zoo.training.points, zoo.training.offsets[1:-1]))
    encoding = matcher.encoder(PairBatch(graphs, graphs))
    touched, gates = displaced[graphs.edges].any(0), encoding.gates[: graphs.edges.shape[1]]
    assert roc_auc_score(touched, -encoding.belief[graphs.edges].prod(0)) > 0.8
    assert set(gates.tolist()) == {0, 1} and gates[touched].mean() < gates[~touched].mean()


def test_the_denoiser_learns_nothing_from_the_correspondences(zoo):
    batch, targets = TrainingBatches(zoo.training, zoo.store, 4, 0).draw(0, 1.0)
    first, second = (zoo.built("otgm", weigh_nodes=True) for _ in range(2))
    wrong = replace(targets, partner=targets.partner.roll(1))
    found = gradient(first, batch, targets, first.encoder.denoiser)
    assert found.any() and torch.equal(found, gradient(second, batch, wrong, second.encoder.denoiser))


@pytest.mark.parametrize(
    ("whole", "change"),
    [
        (False, {"scalings": 3}),
        (False, {"weigh_nodes": True}),
        (True, {"relaxation": "unbalanced"}),
        (True, {"price": 0.3}),
    ],
    ids=str,
)
def test_each_transport_option_changes_the_gradient(zoo, whole, change):
    drawn = TrainingBatches(with_outliers(zoo.training), zoo.store, 4, 0, whole).draw(0, 1.0)
    matchers = (zoo.built("otgm", **options) for options in ({}, change))
    assert not torch.equal(*(gradient(matcher, *drawn, matcher.head) for matcher in matchers))


def test_single_nodes_are_negatives_only(zoo):
    batch, targets = TrainingBatches(with_outliers(zoo.training), zoo.store, 4, 0, True).draw(0, 1.0)
    matcher = zoo.built("otgm", beta=0, denoiser=False, transport_weight=0)
    source, target = matcher.embed(batch)
    logits, rows = matcher.head.scale * source @ target.T, (targets.partner >= 0).nonzero()[:, 0]
    columns = targets.partner[rows]
    expected = functional.cross_entropy(logits[rows], columns) + functional.cross_entropy(
        logits.T[columns], rows
    )
    assert len(rows) < len(source)
    torch.testing.assert_close(matcher.loss(batch, targets), expected / 2)


def test_the_new_options_keep_the_contract():
    options = {
        "weigh_nodes": True,
        "relaxation": "unbalanced",
        "decode_with_plan": True,
    }
    assert check_method(METHOD_SOURCES["otgm"], options) is None


def test_outliers_neither_judge_nor_are_judged(zoo):
    training = with_outliers(zoo.training)
    whole, named = (
        judge(annotations(each, zoo.store), lambda maps: maps).trust
        for each in (training, without_outliers(training))
    )
    assert torch.equal(whole[training.labels >= 0], named) and (whole[training.labels < 0] == 1).all()


@pytest.mark.parametrize(
    ("method", "options"),
    [("common", {}), ("otgm-atlas", {}), ("otgm-trust", {"trust_plan": False})],
    ids=str,
)
def test_repair_moves_displaced_keypoints_back(zoo, noisy, method, options):
    matcher = zoo.built(method, repair=True, **options)
    matcher.prepare(annotations(noisy[0].training, zoo.store))
    batch, targets = TrainingBatches(noisy[0].training, zoo.store, 16, 0).draw(0, 1.0)
    truth = torch.tensor(zoo.training.points)[targets.source_ids]
    before, after = (
        (each.source.points - truth).norm(dim=1).mean() for each in (batch, matcher.repaired(batch, targets))
    )
    assert after < before / 3

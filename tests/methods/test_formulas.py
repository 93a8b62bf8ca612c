"""Each method's pieces against its paper's formula, written out naively."""

import importlib
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from suite import ROOT
from torch.nn import functional

from otgm.api import FeatureMaps, PairBatch, Targets
from otgm.config.names import METHOD_SOURCES
from otgm.methods.plugin import build_matcher
from otgm.nn.affinity import GatedAffinity
from otgm.nn.association import AssociationGraph
from otgm.nn.backbones import load_backbone
from otgm.nn.contrastive import contrastive_loss
from otgm.nn.encoder import Encoder
from otgm.nn.graphs import build_graphs

sys.path.append(str(ROOT / "baselines"))
asar, common = map(importlib.import_module, ["asar", "common"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_batch(source_sizes=(5, 4), target_sizes=(5, 4), images=None):
    maps = (
        images
        if images is not None
        else FeatureMaps((torch.randn(2, 16, 16, 6),), torch.randn(2, 6), torch.arange(2))
    )
    return PairBatch(
        *(
            build_graphs([256 * torch.rand(n, 2).numpy() for n in sizes], maps)
            for sizes in (source_sizes, target_sizes)
        )
    )


TARGETS = Targets(torch.tensor([2, 0, 1, 4, 3, 8, 7, 6, 5]), torch.arange(9), torch.arange(9), 1.0)


def test_contrastive_loss_is_symmetric_cross_entropy_against_the_mixed_target():
    logits, soft, weights = torch.randn(6, 6), torch.randn(6, 6), torch.rand(6)
    rows = sum(
        functional.cross_entropy(own, 0.7 * torch.eye(6) + 0.3 * teacher.softmax(1), reduction="none") / 2
        for own, teacher in ((logits, soft), (logits.T, soft.T))
    )
    torch.testing.assert_close(contrastive_loss(logits, soft, 0.3), rows.mean())
    torch.testing.assert_close(contrastive_loss(logits, soft, 0.3, weights), rows @ weights / weights.sum())


def test_commons_consistency_terms():
    p, r, m = torch.randn(5, 3), torch.randn(5, 3), torch.rand(5, 5)
    c = torch.stack([m[i, i] / m[i].sum() + m[i, i] / m[:, i].sum() for i in range(5)]) / 2
    w = (c - c.min()) / (c.max() - c.min())
    terms = [
        w[i] * w[j] * ((p[i] @ p[j] - r[i] @ r[j]) ** 2 + (p[i] @ r[j] - r[i] @ p[j]) ** 2)
        for i, j in product(range(5), repeat=2)
    ]
    torch.testing.assert_close(common.consistency_loss(p, r, m), sum(terms) / 5)
    assert common.consistency_loss(p, r, torch.ones(5, 5)).isfinite()


def test_commons_teacher_is_a_moving_average_without_gradients():
    matcher = build_matcher(METHOD_SOURCES["common"], {}, Encoder(6, 6, 8, 0.0)).train()
    matcher.loss(random_batch(), TARGETS).backward()
    before = matcher.teacher_encoder.project.weight.clone()
    with torch.no_grad():
        matcher.encoder.project.weight += 1
        matcher.after_step()
    assert matcher.teacher_encoder.project.weight.grad is None
    torch.testing.assert_close(matcher.teacher_encoder.project.weight, before + 0.005)


@pytest.mark.parametrize(
    "change",
    [
        {"beta": 0},
        {"contrast": False},
        {"margin": 0.2},
        {"transport_weight": 0},
        {"node_weight": 1},
        {"shared_plan": False},
    ],
    ids=str,
)
def test_every_ablation_changes_otgms_gradient(change):
    batch, gradients = random_batch(), []
    for options in ({}, change):
        torch.manual_seed(1)
        matcher = build_matcher(METHOD_SOURCES["otgm"], options, Encoder(6, 6, 8, 0.3)).train()
        matcher.loss(batch, TARGETS).backward()
        gradients.append(matcher.encoder.project.weight.grad)
    assert not torch.equal(*gradients)


def test_edge_affinities_are_gated_products_of_feature_differences():
    batch, encoder = random_batch(target_sizes=(3, 6)), Encoder(6, 6, 8, 0.0)
    encoding, affinity = encoder(batch), GatedAffinity(encoder)
    source, target = (
        graphs.padded_edges(nodes[graphs.edges[0]] - nodes[graphs.edges[1]])
        for graphs, nodes in ((batch.source, encoding.source), (batch.target, encoding.target))
    )
    gate = affinity.edge_gate(encoding.pooled).tanh()
    expected = 0.5 * (functional.softplus(torch.einsum("bed,bd,bfd->bef", source, gate, target)) - 0.5)
    expected = expected * (batch.source.edge_mask[:, :, None] & batch.target.edge_mask[:, None])
    torch.testing.assert_close(affinity.edges(batch, encoding), expected)


@pytest.mark.parametrize(
    ("dtype", "dense_entries"), [(torch.float32, 0), (torch.float64, 0), (torch.float64, 10**6)]
)
def test_the_association_graph_averages_over_positive_affinities(monkeypatch, dtype, dense_entries):
    monkeypatch.setattr("otgm.nn.association.DENSE_ENTRIES", dense_entries)
    batch = random_batch((4,), (5,))
    batch = PairBatch(*(replace(side, points=side.points.to(dtype)) for side in (batch.source, batch.target)))
    source, target = batch.source.edge_lists[0], batch.target.edge_lists[0]
    shapes = (1, 4, 5), (1, len(source), len(target)), (1, 4, 5, 16)
    nodes, edges, values = inputs = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    matrix = torch.diag(nodes.flatten())
    for (e, (i, j)), (f, (k, m)) in product(enumerate(source), enumerate(target)):
        matrix[i * 5 + k, j * 5 + m] = edges[0, e, f]
    expected = (functional.normalize((matrix > 0).to(dtype), p=1) * matrix) @ values.reshape(20, 16)
    found = AssociationGraph(batch, nodes, edges).average(values).reshape(20, 16)
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(each.square().sum(), inputs) for each in (found, expected))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("attack", "progress", "moves_points", "moves_pixels"),
    [("pixels", 0.1, True, False), ("pixels", 0.9, False, True), ("both", 0.9, True, True)],
)
def test_asar_attacks_within_its_bounds(attack, progress, moves_points, moves_pixels):
    batch = random_batch(images=torch.randn(2, 3, 256, 256))
    matcher = asar.Asar(Encoder(32, 32, 8, 0.0, load_backbone("tiny")), asar.Options(attack=attack))
    attacked = matcher.attacked(batch, TARGETS.matrix(batch), progress).source
    assert (attacked.points - batch.source.points).abs().max() == pytest.approx(8 * moves_points, abs=1e-3)
    assert (attacked.images - batch.source.images).abs().max() == pytest.approx(
        8 / 255 * moves_pixels, abs=1e-5
    )


def test_asars_attack_raises_its_objective():
    matcher, gains = asar.Asar(Encoder(6, 6, 8, 0.0), asar.Options(point_bound=0.5, temperature=0.002)), []
    for batch in (random_batch() for _ in range(8)):
        truth = TARGETS.matrix(batch)
        gains.append(
            (
                matcher.objective(matcher.attacked(batch, truth, 0.1), truth)
                - matcher.objective(batch, truth)
            ).item()
        )
    assert np.median(gains) > 0

"""`otgm check` fails on real damage to the code, and passes with another thread count."""

import shutil
from dataclasses import replace

import pytest
import torch
from suite import run_here, small

from otgm import transport
from otgm.cli import main
from otgm.data.batches import TrainingBatches
from otgm.methods import loading
from otgm.nn import contrastive
from otgm.nn.spline import SplineConv


def gate_layer(out, seeds):
    settings = {"seeds": seeds, "select": {"datasets": ["warps"]}, "training": {"steps": 80, "width": 32}}
    layer = small(out, methods=["otgm"], **settings)
    return layer | {"methods": {"otgm": {"options": {"decode_with_plan": True}}}}


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    out = tmp_path_factory.mktemp("healthy")
    run_here(gate_layer(out, [0, 1, 2]), report=True)
    assert main(["check", str(out), "--reference", str(out / "reference.csv"), "--update"]) == 0
    return out


@pytest.fixture
def gate(healthy, tmp_path):
    def exit_status():
        for stage in ("prepare", "features"):
            shutil.copytree(healthy / "runs" / stage, tmp_path / "runs" / stage)
        loading._module.cache_clear()  # so that the method imports what is patched
        plan = run_here(gate_layer(tmp_path, [0, 1, 2]), report=True)
        assert not any(map(plan.runs.problem, plan.report.inputs.values()))
        return main(["check", str(tmp_path), "--reference", str(healthy / "reference.csv")])

    yield exit_status
    loading._module.cache_clear()


def negated(function):
    return lambda *arguments: -function(*arguments)


def shuffled(draw):
    def draw_shuffled(*arguments):
        batch, targets = draw(*arguments)
        order = (batch.source.owner + torch.rand(len(targets.partner))).argsort()
        return batch, replace(targets, partner=targets.partner[order])

    return draw_shuffled


@pytest.mark.parametrize(
    ("owner", "name", "damage"),
    [
        (transport, "cosine_cost", negated),
        (contrastive, "contrastive_loss", negated),
        (SplineConv, "forward", lambda _: lambda self, x, *rest: 0 * x),
        (TrainingBatches, "draw", shuffled),
    ],
    ids=["flipped transport cost", "flipped loss", "dead spline layer", "shuffled labels"],
)
def test_damage_fails_the_gate(gate, monkeypatch, capsys, owner, name, damage):
    monkeypatch.setattr(owner, name, damage(getattr(owner, name)))
    assert gate() == 1
    assert "regressed" in capsys.readouterr().out


def test_another_thread_count_passes(gate):
    torch.set_num_threads(2)
    try:
        assert gate() == 0
    finally:
        torch.set_num_threads(1)

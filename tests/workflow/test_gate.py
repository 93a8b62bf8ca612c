"""`otgm check` fails on real damage to the code, and passes with another thread count."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from suite import cells_of, run_here, small

from otgm import transport
from otgm.cli import main
from otgm.data.batches import TrainingBatches
from otgm.methods import method_file
from otgm.nn import contrastive
from otgm.nn.spline import SplineConv
from otgm.stages.trainer import Trainer


def shapes_table(folder):
    """Pictures of noise under one shape, so that only a trained spline layer can tell the keypoints apart."""
    random, rows = np.random.default_rng(0), []
    shape = random.uniform(8, 56, (7, 2))
    for number in range(60):
        Image.fromarray(random.integers(256, size=(64, 64, 3), dtype=np.uint8)).save(folder / f"{number}.png")
        points = enumerate(shape + random.uniform(-1, 1, shape.shape))
        rows += [
            (f"{number}.png", "shape", "test" if number < 15 else "train", name, *xy) for name, xy in points
        ]
    pd.DataFrame(rows, columns=["image", "category", "split", "keypoint", "x", "y"]).to_csv(
        folder / "table.csv"
    )


def gate_layer(out, healthy):
    layer = small(
        out, healthy / "table.csv", ["otgm"], seeds=[0, 1, 2], training={"steps": 60, "learning_rate": 0.01}
    )
    return layer | {"methods": {"otgm": {"options": {"decode_with_plan": True}}}}


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    out = tmp_path_factory.mktemp("healthy")
    shapes_table(out)
    run_here(gate_layer(out, out), report=True)
    assert main(["check", str(out), "--reference", str(out / "reference.csv"), "--update"]) == 0
    return out


@pytest.fixture
def gate(healthy, tmp_path):
    def exit_status(failures=0):
        method_file._module.cache_clear()  # so that the method imports what is patched
        plan = run_here(gate_layer(tmp_path, healthy), report=True)
        assert sum(bool(cell.problem) for cell in cells_of(plan)) == failures
        return main(["check", str(tmp_path), "--reference", str(healthy / "reference.csv")])

    yield exit_status
    method_file._module.cache_clear()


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


def test_a_nan_loss_in_two_of_three_seeds_fails_the_gate(gate, monkeypatch, capsys):
    advance = Trainer.advance

    def advance_or_diverge(self):
        if self.batches.seed:
            self.matcher.loss = lambda *_: torch.tensor(torch.nan)
        advance(self)

    monkeypatch.setattr(Trainer, "advance", advance_or_diverge)
    assert gate(failures=2) == 1
    assert "lost seeds (1, 2)" in capsys.readouterr().out


def test_another_thread_count_passes(gate):
    torch.set_num_threads(2)
    try:
        assert gate() == 0
    finally:
        torch.set_num_threads(1)

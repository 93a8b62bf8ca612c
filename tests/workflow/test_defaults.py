"""What a user's method and data get when the config says nothing."""

import pandas as pd
import pytest
from suite import ROOT, cells_of, folders, plan_of, run_here, small

from otgm.stored_runs.records import Record
from otgm.workflow.announcement import announcement

METHOD = """
import torch
from torch.nn import functional
from otgm.api import Matcher
from otgm.transport import hungarian

class Mine(Matcher):
    def scores(self, batch):
        source, target = map(functional.normalize, self.embed(batch))
        return batch.source.padded(source) @ batch.target.padded(target).mT

    def loss(self, batch, targets):
        source, target = map(functional.normalize, self.embed(batch))
        logits, scores = 10 * source @ target.T, 10 * self.scores(batch)
        return {loss}

    def predict(self, batch):
        return hungarian(self.scores(batch), batch.source.mask, batch.target.mask)
"""
WITH_SINGLE_NODES = {
    "-scores.log_softmax(2)[targets.matrix(batch).bool()].mean()": True,
    "functional.cross_entropy(logits, targets.partner, ignore_index=-1)": True,
    "functional.cross_entropy(logits, targets.partner)": False,  # it raises
    "-(source * target[targets.partner]).sum(1).mean()": False,  # it pulls them to the last node
}


def test_a_method_trains_on_whole_graphs_unless_its_loss_cannot(table, tmp_path):
    files = [tmp_path / f"m{number}.py" for number in range(len(WITH_SINGLE_NODES))]
    for file, loss in zip(files, WITH_SINGLE_NODES, strict=True):
        file.write_text(METHOD.format(loss=loss))
    layer = small(tmp_path / "out", table, files, select={"experiments": ["partial"]}, training={"steps": 2})
    plan = run_here(layer | {"experiments": {"partial": {"outliers": 2}}}, report=True)
    whole = [not Record.load(folder).facts["shared_keypoints_only"] for folder in folders(plan, "train")]
    assert whole == list(WITH_SINGLE_NODES.values())
    table_text = (tmp_path / "out" / "tables" / "partial.md").read_text()
    assert "m3 (trained on shared keypoints only)" in table_text and "m0 (" not in table_text


@pytest.mark.parametrize(
    ("text", "parent"),
    [
        ((ROOT / "baselines" / "infonce.py").read_text(), "infonce"),
        ((ROOT / "baselines" / "infonce.py").read_text().replace("InfoNCE", "Mine"), "infonce"),
        ("from baselines.bbgm import BBGM as Base\nclass Mine(Base): pass", "bbgm"),
        ("from otgm.methods import otgm\nclass Mine(otgm.OTGM): pass", "otgm"),
    ],
    ids=["copy", "renamed copy", "subclass", "by its module"],
)
def test_a_copy_or_subclass_trains_as_its_parent(table, tmp_path, text, parent):
    (tmp_path / "mine.py").write_text(text)
    plan = plan_of(small(tmp_path / "out", table, [tmp_path / "mine.py", parent]))
    mine, original = cells_of(plan)
    assert mine.training == original.training
    assert f"{mine.training.learning_rate:g} for mine (tuned, as for {parent})" in announcement(plan)


def test_plan_and_tables_say_where_each_rate_comes_from(table, tmp_path):
    methods = [ROOT / "examples" / "attention.py", "infonce", "bbgm", "hungarian"]
    layer = small(tmp_path / "out", table, methods, training={"steps": 1})
    layer["methods"] = {"bbgm": {"learning_rate": 0.5}}
    rates = "0.002 for attention (the default, not tuned); 0.01 for infonce (tuned); "
    rates += "0.5 for bbgm (set in the config)."
    assert f"learning rates: {rates}" in announcement(plan_of(layer))
    run_here(layer, report=True)
    notes = (tmp_path / "out" / "tables" / "overview.md").read_text()
    assert all(rate in notes for rate in rates.removesuffix(".").split("; "))
    for_all = plan_of(small(tmp_path / "out", table, methods[:2], training={"learning_rate": 0.1}))
    assert "0.1 for attention, infonce (set in the config)." in announcement(for_all)


def test_under_paper_every_method_gets_its_data_sets_budget_and_the_cost_is_told(tmp_path):
    methods = ["common", str(ROOT / "examples" / "attention.py"), "otgm-atlas", "lightglue", "hungarian"]
    select = {"datasets": ["voc"], "experiments": ["accuracy"], "methods": methods}
    plan = plan_of({"preset": "paper", "out": tmp_path, "seeds": [0], "select": select})
    assert {cell.training.steps for cell in cells_of(plan)} == {40_000}
    assert "160,000 steps of fine-tuning, about 36 GPU hours" in announcement(plan)


@pytest.mark.parametrize("preset", ["demo", "full", "paper"])
def test_a_config_that_declares_its_data_runs_on_those_alone(table, tmp_path, preset):
    layer = {"preset": preset, "out": tmp_path, "seeds": [0], "datasets": {"own": {"table": table}}}
    plan = plan_of(layer)
    assert {cell.dataset for cell in cells_of(plan)} == {"own"}
    assert not any(job.startswith("fetch/") for job in plan.jobs)


def test_in_the_demo_every_trained_method_of_ours_beats_the_untrained_one():
    """CI holds the demo's scores to this reference."""
    lines = pd.read_csv(ROOT / "results" / "reference" / "demo.csv").query("measure == 'all'")
    means = lines.pivot_table("value", ["experiment", "noise"], "method").dropna(subset="hungarian")
    assert len(means) == 4
    for method in ("otgm", "otgm-fused", "otgm-trust"):
        leads = (means[method] - means["hungarian"]).dropna()
        assert len(leads) >= 3 and leads.min() > 2

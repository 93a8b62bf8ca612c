"""`backbone.precision`."""

import numpy as np
import pytest
import torch
from suite import cells_of, config_file, folders, plan_of, problems, run_here, small

from otgm.cli import main
from otgm.errors import OtgmError
from otgm.nn.backbones import load_backbone, standardise
from otgm.stored_runs.records import Record
from otgm.tools.match.model import Model
from otgm.workflow import call, launch

BFLOAT16 = {"precision": "bfloat16"}


@pytest.fixture(scope="module")
def plan(table, tmp_path_factory):
    methods = {"rounded": {"source": "infonce", "backbone": BFLOAT16}}
    layer = small(tmp_path_factory.mktemp("out"), table, ["infonce", "rounded"]) | {"methods": methods}
    plan = run_here(layer)
    assert not problems(plan)
    return plan


def features_of(plan):
    return sorted(plan.config.out.glob("runs/features/*/"), key=lambda folder: "bfloat16" in folder.name)


def test_the_features_differ_and_the_matchings_hardly_do(plan):
    exact, rounded = (np.load(folder / "level-0.npy").astype(float) for folder in features_of(plan))
    assert 0 < np.abs(exact - rounded).max() < 0.02
    exact, rounded = (np.load(folder / "matching.npy") for folder in folders(plan, "predict"))
    assert (exact == rounded).mean() > 0.98


def test_the_records_and_the_title_name_the_precision(plan):
    for runs in (features_of(plan), folders(plan, "train")):
        assert [Record.load(run).options["precision"] for run in runs] == ["float32", "bfloat16"]
    titles = ["tiny random network, frozen", "tiny random network in bfloat16, frozen"]
    assert [cell.backbone for cell in cells_of(plan)] == titles


def test_naming_float32_changes_no_run(table, tmp_path):
    plans = [plan_of(small(tmp_path, table, backbone=each)) for each in ({}, {"precision": "float32"})]
    assert cells_of(plans[0]) == cells_of(plans[1])


@torch.no_grad()
def test_ones_own_images_get_the_features_that_the_run_was_trained_on(plan):
    crops = np.load(folders(plan, "prepare")[0] / "crops.npy")[:8]
    for run, features in zip(folders(plan, "train"), features_of(plan), strict=True):
        (level,) = Model.load(run, "tiny", None).network(standardise(crops)).levels
        np.testing.assert_array_equal(level.half(), np.load(features / "level-0.npy")[:8])


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        (BFLOAT16 | {"finetune": True}, "infonce fine-tunes its backbone"),
        ({"precision": "float16"}, "'float32' or 'bfloat16'"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_runs(table, tmp_path, capsys, backbone, message):
    config = config_file(tmp_path, small(tmp_path / "out", table, backbone=backbone))
    assert main(["run", "--config", str(config)]) == 2
    assert message in capsys.readouterr().err


def test_python_callers_are_told_of_an_unknown_precision():
    with pytest.raises(OtgmError, match="not float32 or bfloat16"):
        load_backbone("tiny", precision="half")


@pytest.mark.parametrize(
    ("precision", "capabilities", "warnings"),
    [
        ("bfloat16", {"avx512_bf16": False}, 1),
        ("bfloat16", {"avx512_bf16": True}, 0),
        ("bfloat16", {"architecture": "arm64", "bf16": True}, 0),
        ("float32", {}, 0),
    ],
)
def test_a_cpu_without_bfloat16_gets_one_warning(
    table, tmp_path, monkeypatch, capsys, precision, capabilities, warnings
):
    def stop(*_):
        raise InterruptedError

    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)
    monkeypatch.setattr(launch, "_working_folder", stop)
    settings = {
        "device": "cpu",
        "backbone": {"precision": precision},
        "select": {"datasets": ["own", "warps"]},
    }
    with pytest.raises(InterruptedError):
        call.run_workflow(plan_of(small(tmp_path, table, **settings)), {}, 1, False, [])
    assert capsys.readouterr().err.count("slower than float32") == warnings

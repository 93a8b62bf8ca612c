"""What is done again after a change, and what is not."""

import os
import shutil

import pandas as pd
import pytest
from made_up import make_table
from suite import ROOT, accuracies, folders, plan_of, problems, run_here, small

from otgm.config.names import METHOD_SOURCES
from otgm.errors import OtgmError
from otgm.files import read_json, write_json
from otgm.stages import prepare
from otgm.stored_runs.keys import Code
from otgm.stored_runs.steps import Context


def modified(plan, role="train"):
    return [(folder / "run.json").stat().st_mtime_ns for folder in folders(plan, role)]


def stages(layer):
    return [step.stage for step in plan_of(layer).unfinished]


@pytest.mark.parametrize("edited", ["mine.py", "beside.py"])
def test_an_edit_to_one_method_reruns_it_alone(table, tmp_path, edited):
    (tmp_path / "mine.py").write_text((ROOT / "baselines" / "infonce.py").read_text() + "import beside\n")
    (tmp_path / "beside.py").touch()
    layer = small(tmp_path / "out", table, ["hungarian", tmp_path / "mine.py"])
    run_here(layer)
    assert stages(layer) == []
    with (tmp_path / edited).open("a") as stream:
        stream.write("EDITED = True\n")
    assert {step.job for step in plan_of(layer).unfinished} == {"train/own.mine"}


def test_touched_data_count_only_if_they_have_changed(tmp_path):
    table = make_table(tmp_path)
    layer = small(tmp_path / "out", table)
    first = modified(run_here(layer))
    os.utime(table, (0, 0))
    assert stages(layer) == []
    images = sorted(tmp_path.rglob("*.png"))
    shutil.copy(images[0], images[1])
    assert modified(run_here(layer)) != first


def test_a_copied_results_folder_is_finished(table, tmp_path):
    run_here(small(tmp_path / "out", table))
    shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copy)
    assert stages(small(tmp_path / "copy", table)) == []


@pytest.mark.parametrize(
    "victim",
    [
        "prepare/*/crops.npy",
        "features/*/level-0.npy",
        "noise/*/points.npy",
        "train/*/weights.safetensors",
        "train/*/run.json",
        "predict/*/matching.npy",
        "score/*/scores.csv",
    ],
)
def test_a_truncated_file_is_rebuilt_the_same(table, tmp_path, victim):
    layer = small(tmp_path, table)
    expected = accuracies(run_here(layer))
    (path,) = tmp_path.glob(f"runs/{victim}")
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert stages(layer)[0] == victim.split("/")[0]
    assert accuracies(run_here(layer)) == expected
    assert path.read_bytes() == whole or path.name == "run.json"


def test_runs_survive_a_call_without_their_data(tmp_path):
    table = make_table(tmp_path)
    layer, text = small(tmp_path / "out", table), table.read_text()
    first = modified(run_here(layer))
    table.write_text("nothing")
    plan = run_here(layer)
    assert "keypoints.csv" in problems(plan)[0]
    table.write_text(text)
    assert modified(run_here(layer)) == first


def test_a_newer_format_is_refused_and_kept(table, tmp_path):
    record = folders(run_here(small(tmp_path, table)), "train")[0] / "run.json"
    write_json(record, read_json(record) | {"format": 99})
    with pytest.raises(OtgmError, match="newer otgm"):
        stages(small(tmp_path, table))


@pytest.fixture
def deep(table, tmp_path):
    """A finished run of a method that imports `lib.model`, which imports `lib.cost` and reads a file."""
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/model.py").write_text("from lib.cost import COST\nDATA_FILES = ['prior.txt']\n")
    (tmp_path / "lib/cost.py").write_text("COST = 1\n")
    (tmp_path / "lib/prior.txt").write_text("1")
    (tmp_path / "mine.py").write_text((ROOT / "baselines/hungarian.py").read_text() + "import lib.model\n")
    layer = small(tmp_path / "out", table, [tmp_path / "mine.py"])
    assert not problems(run_here(layer))
    return layer


@pytest.mark.parametrize(("name", "text"), [("cost.py", "COST = 2\n"), ("prior.txt", "2")])
def test_an_edit_deep_in_the_imports_or_to_a_declared_file_reruns(deep, tmp_path, name, text):
    (tmp_path / "lib" / name).write_text(text)
    assert stages(deep) == ["train", "predict", "score"]


def test_a_comment_a_docstring_and_a_moved_file_rerun_nothing(deep, tmp_path):
    (tmp_path / "lib/cost.py").unlink()
    (tmp_path / "lib/prices.py").write_text('"""Moved."""\n\nCOST = (1)  # and laid out anew\n')
    (tmp_path / "lib/model.py").write_text("from lib.prices import COST\nDATA_FILES = ['prior.txt']\n")
    assert stages(deep) == []


def test_plumbing_is_in_no_key_and_the_encoder_is():
    files = Code().hashes("train", Context(source=ROOT / "baselines" / "infonce.py"))
    assert "otgm/nn/encoder.py" in files
    assert not [
        name for name in files if name.startswith(("otgm/errors", "otgm/stored_runs/", "otgm/config/"))
    ]


@pytest.mark.parametrize(
    ("solver", "users"),
    [("qap.py", {"bbgm"}), ("distances.py", {"otgm"}), ("assignment.py", {"otgm", "infonce"})],
)
def test_a_solver_is_in_the_keys_of_the_methods_that_use_it(solver, users):
    methods = ["otgm", "infonce"] if solver == "assignment.py" else ["otgm", "infonce", "bbgm", "hungarian"]
    keys = {name: Code().hashes("train", Context(source=METHOD_SOURCES[name])) for name in methods}
    assert {name for name, files in keys.items() if f"otgm/transport/{solver}" in files} == users


def test_a_corrected_test_keypoint_retrains_nothing(tmp_path):
    table = make_table(tmp_path)
    layer = small(tmp_path / "out", table)
    plan = run_here(layer)
    trained, scored = modified(plan), modified(plan, "score")
    rows = pd.read_csv(table)
    rows.loc[rows["split"].eq("test").idxmax(), "x"] += 1
    rows.to_csv(table, index=False)
    plan = run_here(layer)
    assert (modified(plan) == trained, modified(plan, "score") == scored) == (True, False)


def test_only_the_content_of_a_backbones_weights_counts(table, tmp_path):
    def runs(weights):
        layer = small(tmp_path / "out", table, backbone={"finetune": True, "weights": str(weights)})
        return folders(plan_of(layer), "train")

    (weights := tmp_path / "weights").mkdir()
    (weights / "model.safetensors").write_bytes(b"one")
    first = runs(weights)
    weights = weights.rename(tmp_path / "moved")
    (weights / "README.md").write_text("notes")
    os.utime(weights / "model.safetensors", (0, 0))
    assert runs(weights) == first
    (weights / "model.safetensors").write_bytes(b"two")
    assert runs(weights) != first


def test_a_table_saved_while_it_is_prepared_is_read_again(tmp_path, monkeypatch):
    table = make_table(tmp_path)
    rows, freeze = pd.read_csv(table), prepare.freeze

    def saved_meanwhile(*arguments):
        monkeypatch.setattr(prepare, "freeze", freeze)
        rows[rows["category"] == "kite"].to_csv(table, index=False)
        return freeze(*arguments)

    monkeypatch.setattr(prepare, "freeze", saved_meanwhile)
    plan = run_here(small(tmp_path / "out", table, ["hungarian"]))
    assert read_json(folders(plan, "prepare")[0] / "summary.json")["classes"] == ["kite"]

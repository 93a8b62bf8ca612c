"""What is done again after a change, and what is not."""

import os
import shutil

import pytest
from made_up import make_table
from suite import ROOT, accuracies, folders, plan_of, problems, run_here, small

from otgm.errors import OtgmError
from otgm.store.files import read_json, write_json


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
    assert {step.job for step in plan_of(layer).unfinished} == {"train/own.mine.seed0"}


def test_touched_data_is_read_again_and_retrains_only_if_it_changed(tmp_path):
    table = make_table(tmp_path)
    layer = small(tmp_path / "out", table)
    first = modified(run_here(layer))
    os.utime(table, (0, 0))
    assert stages(layer)[0] == "prepare"
    assert modified(run_here(layer)) == first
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

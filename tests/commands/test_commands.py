import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from made_up import make_table
from PIL import Image
from suite import ROOT, accuracies, config_file, run_here, small

from otgm.cli import main
from otgm.errors import OtgmError
from otgm.match import find_run, match_images
from otgm.tools.audit.swaps import likeliest_swaps


@pytest.fixture(scope="module")
def results(table, tmp_path_factory):
    return run_here(small(tmp_path_factory.mktemp("results"), table, ["otgm"]), report=True).config.out


@pytest.fixture
def pair(table):
    """Two test pictures and their points: the second's reversed, and without the first's last one."""
    rows = pd.read_csv(table).query("split == 'test' and category == 'kite'")
    (first, source), (second, target) = list(rows.groupby("image"))[:2]
    target = target[target["keypoint"].isin(source["keypoint"][:-1])][::-1]
    names = target["keypoint"].tolist()
    truth = [names.index(name) if name in names else -1 for name in source["keypoint"]]
    return table.parent / first, source[["x", "y"]], table.parent / second, target[["x", "y"]], truth


def test_matching_in_python_with_and_without_a_run(results, pair):
    *arguments, truth = pair
    assert match_images(*arguments, backbone="tiny").tolist() == truth
    assert match_images(*arguments, run=find_run(results)).tolist() == truth
    with pytest.raises(OtgmError, match="bbgm"):
        find_run(results, "bbgm")


@pytest.mark.parametrize(
    ("points", "message"),
    [([[1, np.nan]], "finite"), ([[5, 9000]], "outside"), (np.ones((257, 2)), "1 to 256"), ([1, 2], "shape")],
)
def test_bad_points_are_refused(pair, points, message):
    with pytest.raises(OtgmError, match=message):
        match_images(pair[0], points, pair[2], pair[3], backbone="tiny")


def test_the_match_command_writes_a_matching_and_a_picture(results, pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, source, second, target, truth = pair
    source.to_csv("a.csv", index=False)
    target.rename(columns=str.upper).to_csv("b.csv", index=False, sep=";")
    words = ["match", str(first), str(second), "--keypoints", "a.csv", "b.csv", "--run", str(results)]
    assert main(words) == 0
    assert pd.read_csv("matching.csv")["target"].tolist() == truth
    assert Image.open("matching.png").height == 480
    assert main([*words, "--out", "a.csv"]) == 2
    assert pd.read_csv("a.csv").shape == source.shape


def test_a_saved_matcher_needs_no_results_folder_and_takes_many_pairs(results, pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, source, second, target, truth = pair
    shutil.copytree(results, "results")
    assert main(["save", "--run", "results", "--method", "otgm", "--out", "kites.safetensors"]) == 0
    shutil.rmtree("results")
    assert match_images(*pair[:4], model="kites.safetensors").tolist() == truth

    source.to_csv("a.csv", index=False)
    target.to_csv("b.csv", index=False)
    listed = [(first, second, "a.csv", "b.csv"), (first, "gone.png", "a.csv", "b.csv")]
    listed.append((first, first, "a.csv", "a.csv"))
    columns = ["source", "target", "source_keypoints", "target_keypoints"]
    pd.DataFrame(listed, columns=columns).to_csv("pairs.csv", index=False)
    assert main(["match", "--pairs", "pairs.csv", "--model", "kites.safetensors"]) == 1
    many = pd.read_csv("matching.csv")
    assert many["target"].tolist() == [*truth, *range(len(source))]
    words = ["match", str(first), str(second), "--keypoints", "a.csv", "b.csv", "--run", str(results)]
    assert main(words) == 0
    assert many["confidence"][: len(truth)].equals(pd.read_csv("matching.csv")["confidence"])


def test_the_audit_finds_a_planted_swap_and_a_resized_copy(tmp_path):
    table = make_table(tmp_path)
    rows = pd.read_csv(table)
    rows.loc[[0, 1], "keypoint"] = rows.loc[[1, 0], "keypoint"].to_numpy()
    original, copy = (rows.query(f"split == '{split}'")["image"].iloc[-1] for split in ("train", "test"))
    with Image.open(tmp_path / original) as image:
        image.resize((2 * image.width, 2 * image.height)).save(tmp_path / copy)
    copied = rows[rows["image"] == original].assign(
        image=copy, split="test", x=2 * rows["x"], y=2 * rows["y"]
    )
    pd.concat([rows[rows["image"] != copy], copied]).to_csv(table, index=False)
    config = config_file(tmp_path, {"backbone": "tiny"})
    assert main(["audit", str(table), "--config", str(config), "--out", str(tmp_path / "audit.csv")]) == 0
    worst = pd.read_csv(tmp_path / "audit.csv")[["image", "keypoint"]].head(2)
    assert set(map(tuple, worst.to_numpy())) == set(
        map(tuple, rows.loc[[0, 1], ["image", "keypoint"]].to_numpy())
    )
    expected = pd.read_csv(tmp_path / "audit.csv").head(2)
    assert expected["expected"].tolist() == expected["keypoint"].tolist()[::-1]
    (repeat,) = pd.read_csv(tmp_path / "audit-duplicates.csv").itertuples()
    assert ({repeat.image, repeat.other_image}, repeat.crosses_split) == ({original, copy}, True)
    assert Image.open(tmp_path / "audit.png").width > 1000
    assert main(["audit", str(table), "--out", str(table)]) == 2


def test_the_audit_of_willow(data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr("otgm.tools.audit.swaps.STEPS", (60, 60))
    monkeypatch.setattr("otgm.tools.audit.placed.LEAST_OBJECTS", 1000)  # Willow fails the placer's slow trial
    flags = ["--data-dir", str(data_dir), "--set", "backbone.resolution=112"]  # coarse, and so quick
    assert main(["audit", "willow", *flags, "--out", str(tmp_path / "audit.csv")]) == 0
    worst = pd.read_csv(tmp_path / "audit.csv").head(15)
    assert {5, 6} <= set(worst[worst["image"].str.contains("Cars_030a")]["keypoint"])
    repeats = pd.read_csv(tmp_path / "audit-duplicates.csv")
    found = {(row.image[-8:-4], row.other_image[-8:-4], row.crosses_split) for row in repeats.itertuples()}
    assert found == {("004b", "030a", True), ("013a", "025a", True), ("017b", "027a", False)}


def test_exported_pairs_are_scored_as_a_method(table, results, tmp_path):
    config = config_file(tmp_path, small(results, table))
    assert main(["export", "own", "--config", str(config), "--out", str(tmp_path / "pairs")]) == 0
    points = pd.read_csv(tmp_path / "pairs" / "points.csv").query("side == 'source'")
    answers = points.merge(pd.read_csv(tmp_path / "pairs" / "pairs.csv", dtype={"pairs_hash": str}))
    answers = answers.rename(columns={"point": "source"})
    answers["target"] = np.load(next(results.glob("runs/prepare/*/truth.npy")))
    answers.to_csv(tmp_path / "theirs.csv", index=False)
    shutil.copytree(results, tmp_path / "out")
    plan = run_here(small(tmp_path / "out", table, [tmp_path / "theirs.csv"]), report=True)
    assert accuracies(plan)[-1] == 100
    assert main(["compare", "theirs", "otgm", "--results", str(tmp_path / "out")]) == 0


def test_an_old_run_matches_with_its_own_copy_of_an_edited_method(table, pair, tmp_path):
    *arguments, truth = pair
    (source := tmp_path / "mine.py").write_text(text := (ROOT / "baselines" / "hungarian.py").read_text())
    run = find_run(run_here(small(tmp_path / "out", table, [source]), report=True).config.out, "mine")
    source.write_text(text + "raise RuntimeError('new code')\n")
    with pytest.warns(UserWarning, match="mine.py changed"):
        assert match_images(*arguments, run=run).tolist() == truth


@pytest.mark.parametrize("method", ["otgm-atlas", "otgm-fused", "hungarian"])
def test_many_images_give_tracks_and_an_atlas_names_them(table, tmp_path, monkeypatch, method):
    monkeypatch.chdir(tmp_path)
    run_here(small("out", table, [method], training={"steps": 80, "learning_rate": 0.01}), report=True)
    rows = pd.read_csv(table, dtype={"keypoint": str}).query("split == 'test' and category == 'kite'")
    images = dict(list(rows.sample(frac=1, random_state=0).groupby("image")))
    for number, own in enumerate(images.values()):
        own[["x", "y"]].to_csv(f"{number}.csv", index=False)
    words = [
        *(str(table.parent / name) for name in images),
        "--run",
        "out",
        "--method",
        method,
        "--keypoints",
    ]
    assert main(["match", *words, "0.csv"]) == 2
    assert main(["match", *words, *(f"{number}.csv" for number in range(len(images)))]) == 0
    found = pd.read_csv("matching.csv", dtype={"name": str}).assign(truth=list(pd.concat(images)["keypoint"]))
    tracked = found.query("track >= 0")
    assert len(tracked) > 0.8 * len(found)
    assert not tracked.duplicated(["image", "track"]).any()
    assert (tracked.groupby("track")["truth"].nunique() == 1).all()
    assert (tracked["name"] == tracked["truth"]).all() == (method == "otgm-atlas")


def test_the_odds_of_a_swap_count_both_keypoints():
    chances = np.array([[0.1, 0.8, 0.1], [0.6, 0.3, 0.1], [0.2, 0.2, 0.6]])
    found = likeliest_swaps(["left", "right", "unknown"], ("left", "right", "nose"), chances)
    assert found["expected"][:2].tolist() == ["right", "left"]
    assert found["odds"].tolist() == pytest.approx([16, 16, 0], rel=0.01)


def test_a_reader_that_stops_early_gets_no_error_message(results):
    reading, writing = os.pipe()
    os.close(reading)
    words = [sys.executable, "-m", "otgm", "clean", str(results)]
    done = subprocess.run(words, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, "")

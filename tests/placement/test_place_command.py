import shutil

import numpy as np
import pandas as pd
import pytest
from leaf_files import write_leaves
from pycocotools.coco import COCO

from otgm.cli import main
from otgm.datasets.labels import read_labels
from otgm.datasets.leaves import NAMES
from otgm.tools.audit.placed import judged


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaves")
    write_leaves(folder, 6, 3).to_csv(folder / "truth.csv", index=False)
    words = ["--labels", folder / "labels.csv", "--images", folder / "images", "--out", folder / "placed.csv"]
    assert main(["place", *map(str, words), "--save", str(folder / "model"), "--backbone", "tiny"]) == 0
    return folder


@pytest.fixture
def project(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "copy"))
    return tmp_path / "copy"


def place(*words, images="images"):
    teacher = [] if "--labels" in words else ["--model", "model"]
    return main(["place", "--backbone", "tiny", *teacher, "--images", images, *words])


def as_rows(labels):
    return [
        ((labels.file.root / item.image).resolve().name, name, *point)
        for item in labels.objects
        for name, point in item.keypoints.items()
    ]


def test_the_table_has_every_image_near_its_truth_and_the_page_starts_at_the_least_sure(project):
    placed, truth = pd.read_csv("placed.csv"), pd.read_csv("truth.csv")
    assert placed.columns.tolist() == ["image", "keypoint", "x", "y", "confidence"]
    assert placed[["image", "keypoint"]].equals(truth[["image", "keypoint"]])
    errors = np.linalg.norm(placed[["x", "y"]] - truth[["x", "y"]], axis=1)
    assert not errors[:33].any() and np.median(errors[33:]) < 1.5
    cards = (project / "placed.csv.html").read_text().split("<h3>")[1:]
    least_sure = placed[33:].groupby("image")["confidence"].min().sort_values().index
    assert [card.split()[0] for card in cards] == least_sure.tolist()


@pytest.mark.parametrize(
    "words",
    [
        ["out/a.csv"],
        ["out/a.tps"],
        ["out/a.json"],
        ["a.csv", "--format", "wide"],
        ["a.csv", "--format", "wide", "--origin", "bottom"],
        ["a.csv", "--format", "deeplabcut"],
        ["CollectedData_me.csv", "--format", "deeplabcut"],
    ],
)
def test_what_is_written_comes_back_unchanged(project, words):
    assert place("--out", *words) == 0
    again = read_labels(project / words[0], "bottom" if "bottom" in words else "top")
    assert as_rows(again) == as_rows(read_labels(project / "placed.csv"))


def test_coco_loads_in_pycocotools(project):
    assert place("--out", "a.json") == 0
    coco = COCO("a.json")
    (annotation,) = coco.loadAnns(coco.getAnnIds(imgIds=6))
    assert coco.loadCats(1)[0]["keypoints"] == NAMES
    points = np.reshape(annotation["keypoints"], (-1, 3))[:, :2]
    assert (points == pd.read_csv("placed.csv")[["x", "y"]].tail(11).to_numpy()).all()


def test_an_unreadable_image_is_named_and_the_rest_are_written(project, capsys):
    (project / "images" / "broken.jpg").write_text("no picture")
    assert place("--out", "a.csv") == 1
    assert "broken.jpg" in capsys.readouterr().err
    assert pd.read_csv("a.csv").equals(pd.read_csv("placed.csv"))


def test_labels_and_corrections_are_never_overwritten(project, capsys):
    assert place("--out", "placed.csv") == 0  # untouched output may be replaced
    corrected = pd.read_csv("placed.csv").assign(x=lambda rows: rows["x"] + 1)
    corrected.to_csv("placed.csv", index=False)
    before = {name: (project / name).read_bytes() for name in ("labels.csv", "placed.csv")}
    for name in before:
        assert place("--labels", "labels.csv", "--out", name) == 2
        assert place("--out", "a.csv", "--save", name) == 2
        assert "not overwritten" in capsys.readouterr().err
    assert before == {name: (project / name).read_bytes() for name in before}


def test_corrected_output_goes_back_in_and_wins_over_the_first_labels(project):
    corrected = pd.read_csv("placed.csv").query("image == 'images/leaf0.png' or image == 'images/leaf5.png'")
    corrected.assign(x=corrected["x"] + 2).to_csv("corrected.csv", index=False)
    assert place("--labels", "labels.csv", "corrected.csv", "--out", "a.csv") == 0
    again = pd.read_csv("a.csv")
    assert np.allclose(again.loc[corrected.index, "x"], corrected["x"] + 2)
    assert (again["confidence"] == 1).sum() == 4 * len(NAMES)


def test_tps_keeps_its_scale_and_ids(project):
    lines = []
    for image, own in pd.read_csv("labels.csv").head(22).groupby("image"):
        lines += ["LM=11", *(f"{x} {160 - y:.2f}" for x, y in zip(own["x"], own["y"], strict=True))]
        lines += [f"IMAGE={image}", f"ID=specimen {image[-5]}", "SCALE=0,025"]
    (project / "labels.tps").write_text("\r\n".join(lines))
    assert place("--labels", "labels.tps", "--out", "a.tps") == 0
    written = (project / "a.tps").read_text()
    assert written.count("SCALE=0.025") == 6 and "ID=specimen 1" in written and "ID=leaf5" in written


def test_a_users_text_stays_text(project):
    hostile = "=1+<script>"
    pd.read_csv("labels.csv").head(22).replace("tip", hostile).to_csv("labels.csv", index=False)
    assert place("--labels", "labels.csv", "--out", "a.csv", images="images/leaf4.png") == 0
    assert "<script>" not in (project / "a.csv.html").read_text()
    assert f",{hostile}" not in (project / "a.csv").read_text()
    assert hostile in read_labels(project / "a.csv").names


def test_the_audit_puts_a_point_that_is_a_few_pixels_off_first(tmp_path, capsys):
    rows = write_leaves(tmp_path, 12, 12)
    image, keypoint, x, _ = rows.loc[101]
    rows.loc[101, "x"] += 6
    rows.to_csv(tmp_path / "labels.csv", index=False)
    words = ["audit", str(tmp_path / "labels.csv"), "--out", str(tmp_path / "audit.csv")]
    assert main([*words, "--set", "backbone.name=tiny"]) == 0
    first = pd.read_csv(tmp_path / "audit.csv").iloc[0]
    assert (first["image"], first["keypoint"]) == (image, keypoint) and abs(first["suggested_x"] - x) < 2
    assert capsys.readouterr().out.startswith("Verdict: ")


def test_a_label_is_suspect_unless_the_placer_is_unsure_and_a_swap_is_named():
    random = np.random.default_rng(0)
    placed = np.tile([0, 100, 100j, 100 + 100j], (20, 1))
    labels, confidence = placed + random.normal(size=(20, 4, 2)) @ [1, 1j], np.full((20, 4), 0.99)
    labels[0, 0] += 10
    labels[1, :2] = labels[1, 1::-1]
    labels[2, 0], confidence[2, 0] = 50, 0.2
    trust, lies_on = judged(labels, placed, confidence)
    assert np.argwhere(trust < 0.5).tolist() == [[0, 0], [1, 0], [1, 1]]
    assert lies_on[1].tolist() == [1, 0, -1, -1] and (lies_on >= 0).sum() == 2

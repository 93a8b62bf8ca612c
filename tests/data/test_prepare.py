import os
from itertools import pairwise

import made_up
import numpy as np
import pandas as pd
import pytest
from data_steps import prepare, run_stage
from PIL import Image, ImageColor
from scipy.io import savemat

from otgm.data import deformations, pairs
from otgm.data.collection import THINKMATCH, Annotated, Collection
from otgm.data.cropping import crop_to_frame
from otgm.data.prepared import FrozenPairs, TrainingSet
from otgm.datasets import animal_pose
from otgm.datasets.download import obtain
from otgm.errors import OtgmError
from otgm.files import file_hash, read_json

MAKERS = {
    "willow": made_up.make_willow,
    "cub": made_up.make_cub,
    "lsp": made_up.make_lsp,
    "animal-pose": made_up.make_animal_pose,
    "spair71k": made_up.make_spair,
    "voc": made_up.make_voc,
}
PALETTE = np.array([ImageColor.getrgb(colour) for colour in made_up.COLOURS])


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    for make in MAKERS.values():
        make(data)
    return data


def summary(folder):
    return read_json(folder / "summary.json")


def colours(crop, points):
    """The blob under each point: an oracle for its label."""
    x, y = points.astype(int).T
    return np.linalg.norm(crop[y, x][:, None] - PALETTE, axis=2).argmin(axis=1).tolist()


@pytest.mark.parametrize("protocol", ["thinkmatch", "bbgm"])
@pytest.mark.parametrize("kind", MAKERS)
def test_truth_and_labels_agree_with_the_pixels(sets, tmp_path, kind, protocol):
    folder = prepare(kind, tmp_path, sets, protocol=protocol, test_pairs=12)
    crops, truth = np.load(folder / "crops.npy"), np.load(folder / "truth.npy")
    frozen, training = FrozenPairs.load(folder / "test.npz"), TrainingSet.load(folder / "train.npz")
    splits = pd.read_csv(folder / "objects.csv")["split"]
    assert set(splits[frozen.source]) == set(splits[frozen.target]) == {"test"}
    assert set(splits[training.objects]) == {"train"}
    for source, target, (start, stop) in zip(
        frozen.source, frozen.target, pairwise(frozen.offsets), strict=True
    ):
        seen = colours(crops[source], frozen.source_points[start:stop])
        assert seen == colours(crops[target], frozen.target_points[start:stop][truth[start:stop]])
        assert len(set(seen)) == len(seen) >= 4
    meanings = set()
    for row, (start, stop) in enumerate(pairwise(training.offsets)):
        seen = colours(crops[training.objects[row]], training.points[start:stop])
        meanings |= {
            (training.category[row], *both) for both in zip(training.labels[start:stop], seen, strict=True)
        }
    assert len(meanings) == len({m[:2] for m in meanings}) == len({m[::2] for m in meanings})
    assert np.array_equal(*training.category[training.pairs].T)


def test_preparing_twice_gives_the_same_bytes(sets, tmp_path):
    first, second = (
        {p.name: file_hash(p) for p in prepare("cub", tmp_path / n, sets).iterdir()} for n in "ab"
    )
    assert first == second and len(first) == 8


def test_scores_count_right_wrong_and_unmatched_points_and_identity_is_chance(sets, tmp_path):
    folder = prepare("willow", tmp_path, sets, protocol="bbgm")
    truth = np.load(folder / "truth.npy")

    def score(matching):
        np.save(tmp_path / "matching.npy", matching)
        step = run_stage("score", tmp_path / "score", inputs={"prepare": folder, "predict": tmp_path})
        return pd.read_csv(step.folder / "scores.csv")

    assert (
        score(np.r_[-1, truth[[2, 1]], truth[3:]]).to_numpy().tolist() == [[7, 10, 9]] + [[10, 10, 10]] * 199
    )
    assert score(np.tile(np.arange(10), 200))["correct"].mean() == pytest.approx(1, abs=0.25)
    with pytest.raises(OtgmError, match="2000 keypoints"):
        score(truth[1:])


def test_test_annotations_do_not_reach_the_training_data(tmp_path):
    table = made_up.make_table(tmp_path)
    before = prepare("table", tmp_path / "before", table=table)
    rows = pd.read_csv(table)
    tested = rows["split"] == "test"
    rows.loc[tested, "x"] += 1
    rows.loc[tested, "keypoint"] = rows["keypoint"].replace({"red": "aaa", "lime": "LIME"})
    rows.loc[tested, "category"] = rows["category"].replace({"kite": "aardvark"})
    pd.concat([rows[tested][6:], rows[~tested]]).to_csv(table, index=False)
    after = prepare("table", tmp_path / "after", table=table)
    assert file_hash(before / "train.npz") == file_hash(after / "train.npz")
    assert summary(before)["pairs_hash"] != summary(after)["pairs_hash"]


def test_validation_folds_share_out_the_training_objects(sets, tmp_path):
    plain = pd.read_csv(prepare("cub", tmp_path, sets) / "objects.csv")
    training, held_out = sorted(plain[plain["split"] == "train"]["name"]), []
    for fold in range(4):
        folder = prepare("cub", tmp_path, sets, validation_fold=fold, protocol="bbgm")
        objects = pd.read_csv(folder / "objects.csv")
        assert sorted(objects["name"]) == training
        assert (summary(folder)["split"], summary(folder)["test_pairs"]) == ("validation", 2)
        held_out += list(objects[objects["split"] == "test"]["name"])
    assert sorted(held_out) == training


def test_spair_protocols_layouts_and_both_spellings(sets, tmp_path):
    folder = prepare("spair71k", tmp_path / "plain", sets)
    assert summary(folder)["dropped"] == {"test pairs that repeat another in the opposite direction": 12}
    groups = pd.read_csv(folder / "pairs.csv").iloc[:3, 3:].to_dict("list")
    assert groups == {
        "difficulty": ["medium", "hard", "easy"],
        "scale": ["easy"] * 3,
        "truncation": ["target", "none", "target"],
        "occlusion": ["none", "target", "target"],
    }
    for layout, counts in ("large", (60, 24)), ("small", (30, 12)):
        facts = summary(prepare("spair71k", tmp_path, sets, protocol="bbgm", layout=layout))
        assert (facts["train_pairs"], facts["test_pairs"], facts["averaging"]) == (*counts, "keypoints")
    renamed = made_up.make_spair(tmp_path / "windows", separator="_")
    assert summary(prepare("spair71k", tmp_path, renamed.parent)) == summary(folder)
    (renamed / "Layout/large/test.txt").write_bytes((sets / "SPair-71k/Layout/large/test.txt").read_bytes())
    assert summary(prepare("spair71k", tmp_path, renamed.parent)) == summary(folder)


def test_voc_counts_what_it_drops(tmp_path):
    annotation = made_up.make_voc(tmp_path) / "annotations/cat/2008_000000_1.xml"
    annotation.write_text(
        annotation.read_text().replace("<keypoints>", '<keypoints><keypoint name="tail" x="1" y="9"/>')
    )
    dropped = {"objects marked difficult, truncated or occluded": 4, "persons from after 2008": 2}
    assert summary(prepare("voc", tmp_path, tmp_path))["dropped"] == dropped
    facts = summary(prepare("voc", tmp_path, tmp_path, protocol="bbgm", test_pairs=50))
    assert facts["dropped"] == dropped | {"keypoints outside the crop": 1}
    assert facts["test_pairs"] == 100  # drawn with replacement from 25


def test_the_voc_split_file_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    np.savez(made_up.make_voc(tmp_path) / "voc2011_pairs.npz", train=np.array([MakesFolder()]))
    with pytest.raises(OtgmError, match=r"voc2011_pairs\.npz.*mkdir"):
        prepare("voc", tmp_path, tmp_path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        ("willow", "Duck/*.png"),
        ("willow", "Duck/*.mat"),
        ("cub", "bounding_boxes.txt"),
        ("cub", "parts/part_locs.txt"),
        ("spair71k", "PairAnnotation/test/*"),
        ("spair71k", "ImageAnnotation/cat/2008*"),
        ("voc", "annotations/cat/*"),
        ("voc", "*.npz"),
        ("lsp", "joints.mat"),
        ("lsp", "images/*"),
        ("animal-pose", "keypoints.json"),
    ],
)
def test_a_cut_or_missing_file_is_named(tmp_path, kind, pattern):
    path = min(MAKERS[kind](tmp_path).glob(pattern))
    path.write_bytes(path.read_bytes()[:70])
    for _ in "cut", "missing":
        with pytest.raises(OtgmError) as error:
            prepare(kind, tmp_path, tmp_path)
        assert str(path) in str(error.value)
        path.unlink(missing_ok=True)


def test_the_extended_lsp_is_refused(tmp_path):
    savemat(made_up.make_lsp(tmp_path) / "joints.mat", {"joints": np.ones((14, 3, 16))})
    with pytest.raises(OtgmError, match=r"joints\.mat.*extended"):
        prepare("lsp", tmp_path, tmp_path)


def test_animal_pose_must_be_fetched_by_hand(tmp_path):
    with pytest.raises(OtgmError, match=r"by hand.*keypoints\.json.*animalpose"):
        obtain(animal_pose.SOURCE, tmp_path, tmp_path, download=True, mirrors=None)


def test_pairs_need_shared_keypoints_and_huge_classes_are_capped(monkeypatch):
    random = np.random.default_rng(0)
    labels = [set(random.choice(list("abcdefg"), 4, replace=False)) for _ in range(40)]
    objects = [
        Annotated(str(n), "", "c", "train", dict.fromkeys(own, (0, 0))) for n, own in enumerate(labels)
    ]
    usable = {(i, j) for j in range(40) for i in range(j) if len(labels[i] & labels[j]) >= 3}

    def choose():
        chosen, dropped = pairs.choose_pairs(Collection(objects, None, None), "train", THINKMATCH)
        return {tuple(sorted((int(pair.source), int(pair.target)))) for pair in chosen}, dropped.total()

    assert choose() == (usable, 40 * 39 // 2 - len(usable))
    monkeypatch.setattr(pairs, "MAX_TRAINING_PAIRS", 50)
    monkeypatch.setattr(pairs, "BLOCK", 25)
    assert choose()[0] < usable and len(choose()[0]) == 50


def test_deformation_is_the_residual_of_the_best_similarity():
    source, target = np.random.default_rng(0).normal(size=(2, 8, 2))
    x, y = source.T
    design = np.r_[np.c_[x, -y, np.ones(8), np.zeros(8)], np.c_[y, x, np.zeros(8), np.ones(8)]]
    residual = np.linalg.lstsq(design, target.T.ravel())[1][0]
    assert deformations.deformation(source, target) == pytest.approx(
        np.sqrt(residual / (8 * target.var(0).sum()))
    )
    assert deformations.deformation(source, source @ [[0, 2], [-2, 0]] + 5) == pytest.approx(0, abs=1e-6)
    assert deformations.deformation(source, source * [1, -1]) == pytest.approx(0, abs=1e-6)
    assert deformations.terciles([0.9, 0.1, 0.5, 0.2, 0.8, 0.4]).tolist() == [2, 0, 1, 0, 2, 1]


def test_a_box_past_the_image_is_clipped():
    image = Image.new("RGB", (100, 50))
    assert crop_to_frame(image, (50, -10, 130, 25), np.array([[75, 25]]))[1].tolist() == [[128, 256]]
    with pytest.raises(OtgmError, match="covers no part"):
        crop_to_frame(image, (100, 0, 130, 25), np.empty((0, 2)))

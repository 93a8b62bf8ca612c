"""COCO and DeepLabCut files, and the checks that every user's annotations pass."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from annotation_files import as_table, coco_of, deeplabcut_of, in_every_format, saved
from made_up import SIZE, make_table
from PIL import Image

from otgm.data.collection import THINKMATCH
from otgm.data.freeze import freeze
from otgm.data.whole import Whole
from otgm.datasets import user_table
from otgm.datasets.formats import label_file
from otgm.datasets.labels import MAX_BYTES
from otgm.datasets.raw import Raw
from otgm.errors import OtgmError


@pytest.fixture
def rows(tmp_path):
    return pd.read_csv(make_table(tmp_path, ["moth"], 4, 3)).drop(columns=["category", "split"])


def load(path):
    return user_table.load(Raw(path))


def points_of(collection):
    return {(Path(o.image).name, name): xy for o in collection.objects for name, xy in o.keypoints.items()}


def expected(rows):
    return {(Path(row.image).name, row.keypoint): (row.x, row.y) for row in rows.itertuples()}


@pytest.mark.parametrize("whole", [None, Whole(2, 0.1)])
def test_the_three_formats_give_the_same_prepared_set(tmp_path, rows, whole):
    prepared = []
    for file in in_every_format(rows, tmp_path):
        summary = freeze("set", load(file), THINKMATCH, None, folder := tmp_path / file.stem, whole)
        assert summary["objects"]["test"] == 2 and any("no split" in note for note in summary["notes"])
        del (contents := {path.name: path.read_bytes() for path in folder.iterdir()})["summary.json"]
        prepared.append({name: content.replace(b"moth", b"object") for name, content in contents.items()})
    assert prepared[0] == prepared[1] == prepared[2]


def test_spaces_in_a_name_are_plain_in_every_format(tmp_path, rows):
    name = rows["keypoint"][0]
    for file in in_every_format(rows, tmp_path):
        file.write_text(file.read_text().replace(name, "left\xa0 wing"), encoding="utf-8")
        assert points_of(load(file)) == expected(rows.replace({name: "left wing"}))


def test_a_coco_box_is_a_corner_and_a_size_and_one_without_area_is_replaced(tmp_path, rows):
    content = coco_of(rows, bbox=[4.1, 6.2, 88.1, 70.1])
    content["annotations"][0] |= {"bbox": [20, 30, 50, 0], "keypoints": [20, 30, 2, 70, 30, 2, *[0] * 12]}
    collection = load(saved(content, tmp_path / "coco.json"))
    assert "replaced by one around the keypoints: 1." in collection.notes[0]
    boxes = {item.image: item.box for item in collection.objects}
    assert boxes.pop("images/0-00.png") == (10, 20, 80, 40) and set(boxes.values()) == {
        (4.1, 6.2, 92.2, 76.3)
    }


def test_coco_with_several_categories_crowds_and_unlabelled_points(tmp_path, rows):
    content = coco_of(rows)
    content["categories"] += [
        {"id": 0, "name": "animals"},
        {"id": 9, "name": "fish", "keypoints": list("abcd")},
    ]
    content["annotations"] += [
        {"image_id": "0", "category_id": 9, "keypoints": [10, 20, 2, 30, 45, 1, 50, 60, 0, None, None, 2]},
        {"image_id": 0, "category_id": 3, "keypoints": [5, 9, 2] * 6, "iscrowd": 1},
        {"image_id": 1, "category_id": 0, "bbox": [1, 1, 9, 9]},
        *[{"image_id": 2, "category_id": 3, "keypoints": [v for n in range(6) for v in (9, 20 + n, 2)]}] * 2,
    ]
    collection = load(saved(content, tmp_path / "coco.json"))
    (fish,) = (item for item in collection.objects if item.category == "fish")
    assert (fish.keypoints, fish.box) == ({"a": (10, 20), "b": (30, 45)}, (5, 15, 35, 50))
    assert len({item.split for item in collection.objects if item.image == fish.image}) == 1
    assert +collection.dropped == {
        "crowds": 1,
        "objects that repeat another": 1,
        "objects without keypoints": 1,
        "keypoints flagged as unlabelled": 4,
        "keypoints without a position": 1,
    }


@pytest.mark.parametrize(
    ("file", "images"),
    [
        ("annotations/person_keypoints_val2017.json", "val2017"),
        ("annotations/person_keypoints_my_set.json", "images/my_set"),
        ("annotations/train.json", "images"),
        ("annotations/scene/keypoint_annotation.json", "images"),
        ("train/_annotations.coco.json", "train"),
    ],
)
def test_coco_images_are_found_in_the_usual_layouts(tmp_path, rows, file, images):
    (tmp_path / "export" / images).parent.mkdir(parents=True)
    (tmp_path / "images").rename(tmp_path / "export" / images)
    content = coco_of(rows)
    del content["categories"]
    collection = load(saved(content, tmp_path / "export" / file))
    assert sorted(points_of(collection).values()) == sorted(expected(rows).values())
    assert collection.picture(collection.objects[0].image).size == SIZE


@pytest.mark.parametrize(
    "prefix",
    [
        "/data/upload/7/",
        "..\\..\\label-studio\\media\\upload\\4\\",
        "C:\\Users\\lab\\moths\\images\\",
        "/data/local-files/?d=my%20moths%5C",
        "s3://bucket/moths/",
        "HumanArt/images/",
    ],
)
def test_paths_of_another_machine_lead_to_the_images_of_those_names(tmp_path, rows, prefix):
    clean = load(as_table(rows, tmp_path)).objects
    rows["image"] = rows["image"].str.replace("images/", prefix)
    content = coco_of(rows)
    for entry, written in zip(content["images"], sorted(set(rows["image"])), strict=True):
        entry["file_name"] = written
    files = [as_table(rows, tmp_path), saved(content, tmp_path / "result.json")]
    for file in *files, saved(deeplabcut_of(rows).to_csv(), tmp_path / "CollectedData_me.csv"):
        collection = load(file)
        assert [replace(item, category="object") for item in collection.objects] == clean
        assert any("found by name: 7." in note for note in collection.notes)


def test_a_name_may_differ_in_case_and_in_how_its_accents_are_stored(tmp_path, rows):
    (tmp_path / "images/0-00.png").rename(tmp_path / "images/E\u0301té.PNG")
    collection = load(as_table(rows.replace("images/0-00.png", "images/été.png"), tmp_path))
    assert sorted(points_of(collection).values()) == sorted(expected(rows).values())


def test_the_folders_of_a_path_tell_images_of_one_name_apart(tmp_path, rows):
    for number in range(7):
        (tmp_path / f"images/day{number}").mkdir()
        (tmp_path / f"images/0-0{number}.png").rename(tmp_path / f"images/day{number}/a.png")
    rows["image"] = "/srv/day" + rows["image"].str[-5] + "/a.png"
    images = {
        item.image: item.keypoints["lime"]
        for item in load(as_table(rows, tmp_path)).objects
        if "lime" in item.keypoints
    }
    lime = rows[rows["keypoint"] == "lime"]
    assert images == {row.image.replace("/srv", "images"): (row.x, row.y) for row in lime.itertuples()}


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("/srv/other/0-01.png", "names both /srv/other/0-01.png and images/0-01.png"),
        ("/srv/0-00.png", r"may be .*images.0-00.png or .*data.0-00.png"),
        ("other/0-00.png", "there is no image 'other/0-00.png'"),
    ],
)
def test_an_image_is_never_guessed(tmp_path, rows, written, message):
    (tmp_path / "data").mkdir()
    Image.new("L", SIZE).save(tmp_path / "data/0-00.png")
    with pytest.raises(OtgmError, match=message):
        load(as_table(rows.replace("images/0-00.png", written), tmp_path))


def test_posetrack_keeps_its_annotations_two_folders_down(tmp_path, rows):
    content = coco_of(rows, iscrowd=False, scores=[])
    for entry in content["images"]:
        entry["file_name"] = f"images/{entry['file_name']}"
    assert points_of(load(saved(content, tmp_path / "annotations/val/001_mpii.json"))) == expected(rows)


@pytest.mark.parametrize(
    "form",
    [
        lambda points: {"keypoints": points.tolist()},
        lambda points: {"keypoints": points[:, :2].tolist()},
        lambda points: {"keypoints": points[:, :2].ravel().tolist()},
        lambda points: {
            "keypoints": np.where(points, points, 30)[:, :2].tolist(),
            "keypoints_valid": points[:, 2:].tolist(),
        },
        lambda points: {"keypoints": points[:4].ravel().tolist(), "keypoints_6": points.ravel().tolist()},
    ],
    ids=["nested", "nested pairs", "flat pairs", "UBody", "Human-Art"],
)
def test_coco_keypoints_in_other_forms(tmp_path, rows, form):
    content = coco_of(rows)
    for annotation in content["annotations"]:
        annotation |= form(np.reshape(annotation["keypoints"], (-1, 3)))
    assert points_of(load(saved(content, tmp_path / "coco.json"))) == expected(rows)


def test_unnamed_pairs_are_not_taken_for_triples(tmp_path, rows):
    content = coco_of(rows, keypoints=[20, 30, 40, 50, 60, 70])
    del content["categories"]
    with pytest.raises(OtgmError, match="6 values, not x, y and a flag"):
        load(saved(content, tmp_path / "coco.json"))


def test_limbs_below_the_picture_are_dropped_where_the_box_vouches_for_the_scale(tmp_path, rows):
    legs = rows["keypoint"] == "red"
    rows.loc[legs, "y"] = 300
    collection = load(saved(coco_of(rows, bbox=[4, 6, 88, 70]), tmp_path / "coco.json"))
    assert points_of(collection) == expected(rows[~legs])
    with pytest.raises(OtgmError, match="far outside"):
        load(saved(coco_of(rows, bbox=[4, 6, 88, 300]), tmp_path / "coco.json"))


def test_coco_sizes_say_whether_the_tool_turned_the_picture(tmp_path, rows):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", SIZE).save(tmp_path / "images/0-00.png", exif=exif)
    content = coco_of(rows)
    for width, height in SIZE, SIZE[::-1]:
        content["images"][0] |= {"width": width, "height": height}
        assert load(saved(content, tmp_path / "coco.json")).picture("images/0-00.png").size == (width, height)


@pytest.mark.parametrize(
    ("part", "fields", "message"),
    [
        ("annotations", {"keypoints": [1, 2] * 6}, "annotation 1: .* 12 values"),
        ("annotations", {"keypoints": [1, "left", 2] * 6}, "annotation 1: .*'left'"),
        ("annotations", {"keypoints": [[1, 2, 2]] * 5}, "5 keypoints, and its category names 6"),
        ("annotations", {"keypoints": [[1, 2, 2]] * 5 + [[1, 2]]}, "not all of x, y and a flag"),
        ("annotations", {"keypoints": [[1, 2]] * 6, "keypoints_valid": [1]}, "1 flags in keypoints_valid"),
        ("annotations", {"image_id": 99}, "image_id 99 is not listed"),
        ("annotations", {"bbox": [1, 2, 3]}, "its bbox is"),
        ("images", {"id": 0}, "id 0 is given twice"),
        ("images", {"file_name": "gone.png"}, "no image 'images/gone.png'"),
        ("images", {"file_name": "a" * 5000}, "cannot be read"),
        ("images", {"width": 192, "height": 160}, "192×160 pixels, but it has 96×80"),
    ],
)
def test_a_fault_in_a_coco_file_is_named(tmp_path, rows, part, fields, message):
    content = coco_of(rows)
    content[part][1] |= fields
    with pytest.raises(OtgmError, match=f"coco.json.*{message}"):
        load(saved(content, tmp_path / "coco.json"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"images": [', "not whole, valid JSON"),
        ("a.json", "[]", "not a COCO file"),
        ("a.json", '{"images": {"1": "a.jpg"}, "annotations": []}', "not a COCO file"),
        ("a.json", '{"images": [], "annotations": []}', "no labelled keypoints"),
        ("a.json", '{"images": [], "annotations": [{}]}', "'image_id' is missing"),
        ("a.h5", "", "neither CSV, TPS nor COCO"),
        ("a.csv", "scorer,n,n,n\nbodyparts,a,a,a\ncoords,x,y,likelihood\n0,1,2,1", "predictions"),
        ("CollectedData.csv", "scorer,n,n,n\nbodyparts,a,a,a\ncoords,x,y,likelihood\n0,1,2,1", "predictions"),
        (
            "machinelabels.csv",
            "scorer,n,n,n\nbodyparts,a,a,a\ncoords,x,y,likelihood\na.png,1,2,1",
            "predictions",
        ),
        ("a.csv", "scorer,n,n,m,m\nbodyparts,a,a,a,a\ncoords,x,y,x,y", "one scorer"),
        ("a.csv", "scorer,n,n\nbodyparts,a,b\ncoords,x,y", "column 2 needs"),
        ("a.csv", "scorer,n,n\nbodyparts,a,a\ncoords,x,y\na.png,1,", "line 4: a position is empty"),
        ("a.csv", "scorer,n,n\nbodyparts,a,a\ncoords,x,y\na.png,1,2\na.png,1,3", "other positions on line 4"),
    ],
)
def test_a_file_of_another_kind_is_named(tmp_path, name, content, message):
    with pytest.raises(OtgmError, match=f"{name}.*{message}"):
        load(saved(content, tmp_path / name))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as stream:
        stream.truncate(MAX_BYTES + 1)
    with pytest.raises(OtgmError, match="over 300 MB"):
        load(tmp_path / "huge.json")


def test_too_many_objects_are_refused_in_every_format(tmp_path, rows, monkeypatch):
    for file in in_every_format(rows, tmp_path):
        monkeypatch.setattr(label_file, "MAX_OBJECTS", 7)
        assert len(load(file).objects) == 7
        monkeypatch.setattr(label_file, "MAX_OBJECTS", 6)
        with pytest.raises(OtgmError, match=f"{file.name} has over 6 objects"):
            load(file)


@pytest.mark.parametrize("spell", [lambda *parts: parts, lambda *parts: "\\".join(parts)])
@pytest.mark.parametrize("folder", ["labeled-data/007", "moved"])
def test_deeplabcut_paths_in_one_column_or_three(tmp_path, rows, spell, folder):
    (tmp_path / folder).parent.mkdir(exist_ok=True)
    (tmp_path / "images").rename(tmp_path / folder)
    wide = deeplabcut_of(rows)
    wide.loc["images/blank.png"] = np.nan
    wide.index = pd.Index([spell("labeled-data", "007", Path(image).name) for image in wide.index])
    path = saved(wide.to_csv(sep=";", decimal=","), tmp_path / folder / "CollectedData_me.csv")
    assert points_of(load(path)) == expected(rows)


@pytest.mark.parametrize(("name", "unrefined"), [("CollectedData_me.csv", 0.9), ("labels.csv", np.nan)])
def test_refined_labels_keep_their_likelihoods_and_are_read(tmp_path, rows, name, unrefined):
    likelihood = np.where(rows["image"] < "images/0-03", unrefined, 0.02)
    wide = deeplabcut_of(rows.assign(likelihood=likelihood))
    assert points_of(load(saved(wide.to_csv(), tmp_path / name))) == expected(rows)


def test_lightning_poses_flag_0_leaves_a_point_out(tmp_path, rows):
    flags = rows.index % 3
    wide = deeplabcut_of(rows.assign(z=flags)).rename(columns={"z": "visible"})
    collection = load(saved(wide.to_csv(), tmp_path / "CollectedData.csv"))
    assert points_of(collection) == expected(rows[flags > 0])
    assert collection.dropped["keypoints flagged as unlabelled"] == sum(flags == 0)


def test_deeplabcut_columns_may_come_in_any_order(tmp_path, rows):
    cells = [line.split(",") for line in deeplabcut_of(rows).to_csv().splitlines()]
    for order in [0, *range(1, 13, 2), *range(2, 13, 2)], range(12, -1, -1):
        text = "\n".join(",".join(row[place] for place in order) for row in cells)
        assert points_of(load(saved(text, tmp_path / "CollectedData_me.csv"))) == expected(rows)


def test_the_rows_of_a_frame_that_is_listed_twice_add_up(tmp_path, rows):
    wide = deeplabcut_of(rows)
    again = wide.rename(index=lambda image: image.replace("/", "\\"))
    wide.iloc[0], again.iloc[1] = np.nan, np.nan
    wide.iloc[2, :4], again.iloc[2, 6:] = np.nan, np.nan
    text = wide.to_csv() + again.to_csv(header=False, float_format="%.4f")
    collection = load(saved(text, tmp_path / "CollectedData_me.csv"))
    assert len(collection.objects) == 7 and points_of(collection) == expected(rows)


def test_each_deeplabcut_individual_is_an_object_in_a_box_of_its_own(tmp_path, rows):
    left = rows.assign(x=rows["x"] / 2)
    right, scene = left.assign(x=left["x"] + 48), rows[rows["keypoint"] == "red"]
    frames = {name: deeplabcut_of(own) for name, own in {"m1": left, "m2": right, "single": scene}.items()}
    wide = pd.concat(frames, axis=1, names=["individuals"]).swaplevel(0, 1, axis=1)
    collection = load(saved(wide.to_csv(), tmp_path / "CollectedData_me.csv"))
    assert collection.dropped["landmarks of the scene"] == len(scene)
    for second, own in (False, left), (True, right):
        objects = [item for item in collection.objects if ("#2" in item.name) == second]
        assert points_of(replace(collection, objects=objects)) == expected(own)
        assert all(item.box[2] - item.box[0] < 60 for item in objects)


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"x": 0, "y": 0}, "placeholders"),
        ({"x": -1, "y": -1}, "placeholders"),
        ({"x": 9999, "y": 9999}, "placeholders"),
        ({"visibility": 0}, "flagged as unlabelled"),
    ],
)
def test_missing_points_are_dropped_and_counted(tmp_path, rows, cells, reason):
    marked = rows.assign(visibility=2)
    marked.loc[::5, list(cells)] = list(cells.values())
    collection = load(as_table(marked, tmp_path))
    assert points_of(collection) == expected(rows[rows.index % 5 > 0])
    ((words, count),) = (+collection.dropped).items()
    assert reason in words and count == len(rows[::5])


def test_a_rare_stray_is_dropped(tmp_path, rows):
    many = pd.concat([rows.assign(keypoint=rows["keypoint"] + str(n)) for n in range(3)], ignore_index=True)
    many.loc[0, "x"] = 500
    collection = load(as_table(many, tmp_path))
    assert points_of(collection) == expected(many[1:])
    assert +collection.dropped == {"keypoints far outside their image": 1}


@pytest.mark.parametrize(
    ("size", "change", "message"),
    [
        ((640, 480), lambda x, y: (x, y), "percentages"),
        (SIZE, lambda x, y: (x / 48 - 1, y / 40 - 1), "shares of the image"),
        ((96, 70), lambda x, y: (y, x), "x and y swapped"),
        (SIZE, lambda x, y: (x, -y), "top left corner"),
        (SIZE, lambda x, y: (3 * x, 3 * y), "made smaller"),
    ],
)
def test_another_convention_is_refused_with_its_likely_cause(tmp_path, rows, size, change, message):
    for image in rows["image"].unique():
        Image.new("L", size).save(tmp_path / image)
    rows["x"], rows["y"] = change(rows["x"], rows["y"])
    with pytest.raises(OtgmError, match=f"table.csv.*{message}"):
        load(as_table(rows, tmp_path))


def test_points_in_one_corner_are_pointed_out(tmp_path, rows):
    assert not any("top left quarter" in note for note in load(as_table(rows, tmp_path)).notes)
    halved = rows.assign(x=rows["x"] / 2, y=rows["y"] / 2)
    assert any("top left quarter" in note for note in load(as_table(halved, tmp_path)).notes)


@pytest.mark.parametrize(
    ("box", "message"), [([48, 40, 80, 70], "outside their boxes"), ([12, 14, 90, 76], "sizes are corners")]
)
def test_boxes_in_another_convention_are_refused(tmp_path, rows, box, message):
    with pytest.raises(OtgmError, match=message):
        load(saved(coco_of(rows, bbox=box), tmp_path / "coco.json"))


def test_blank_crops_are_counted(tmp_path, rows):
    Image.fromarray(np.eye(*SIZE[::-1], dtype=np.uint8)).save(
        tmp_path / "images/0-02.png"
    )  # a mask of 0 and 1
    notes = freeze("set", load(as_table(rows, tmp_path)), THINKMATCH, None, tmp_path / "out")["notes"]
    assert "Crops that are blank: 1, the first being images/0-02.png." in notes


def test_degenerate_graphs_are_counted(tmp_path, rows):
    def notes(rows):
        rows = rows.assign(Class="moth", Subset=np.where(rows["image"] < "images/0-04", "train", "test"))
        return freeze("set", load(as_table(rows, tmp_path)), THINKMATCH, None, tmp_path / "out")["notes"]

    assert notes(rows) == []
    rows.loc[:5, ["x", "y"]] = [(10 + 7 * step, 5 + 3 * step) for step in range(6)]
    rows.loc[rows["image"] == "images/0-06.png", ["x", "y"]] = 30, 40
    collinear, coinciding = notes(rows)
    assert collinear.endswith("complete graph: 1 of 4 training objects and 2 of 6 scored graphs.")
    assert coinciding.endswith("apart: 2 of 6 scored graphs.")

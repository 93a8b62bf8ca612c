"""Small made-up keypoint sets in the published layouts. Each label is a blob of its own colour."""

import csv
import json
from itertools import permutations

import numpy as np
from PIL import Image, ImageDraw
from scipy.io import savemat

SIZE = (96, 80)
BOX = (4, 6, 92, 76)
COLOURS = ("red", "lime", "blue", "yellow", "magenta", "cyan", "white", "orange", "purple", "teal")
_PLACES = np.array([(x, y) for x in (18, 38, 58, 78) for y in (20, 41, 62)])


def draw(path, random, count=6, hidden=0):
    """Write a picture and return its keypoints by label. Their places say nothing of their labels."""
    points = random.permutation(_PLACES)[:count] + random.integers(-3, 4, (count, 2))
    labels = sorted(random.permutation(count)[hidden:].tolist())
    image = Image.new("RGB", SIZE, (40, 40, 40))
    for label in labels:
        x, y = points[label].tolist()
        ImageDraw.Draw(image).ellipse((x - 7, y - 7, x + 7, y + 7), COLOURS[label])
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return {label: points[label].tolist() for label in labels}


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def make_willow(data_dir, classes=("Car", "Duck"), images=25):
    """The first 20 images of a class train."""
    folder, random = data_dir / "WILLOW-ObjectClass", np.random.default_rng(0)
    for category in classes:
        for number in range(images):
            path = folder / category / f"image_{number:03}.png"
            points = np.array(list(draw(path, random, count=10).values()), float)
            savemat(path.with_suffix(".mat"), {"pts_coord": points.T})
    return folder


def make_table(folder, classes=("kite", "lamp"), train=8, test=5):
    random, path = np.random.default_rng(0), folder / "keypoints.csv"
    rows = [("image", "category", "split", "keypoint", "x", "y")]
    for index, category in enumerate(classes):
        for number in range(train + test):
            image, split = f"images/{index}-{number:02}.png", "train" if number < train else "test"
            points = draw(folder / image, random, hidden=number % 2)
            rows += [
                (image, category, split, COLOURS[label], x + 0.5, y + 0.5) for label, (x, y) in points.items()
            ]
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows(rows)
    return path


def make_cub(data_dir, train=8, test=5):
    """Two species with images, and a third that is only listed."""
    folder, random = data_dir / "CUB_200_2011", np.random.default_rng(0)
    files = {name: [] for name in ("images", "bounding_boxes", "train_test_split", "parts/part_locs")}
    for species in "001.Red_Bird", "002.Blue_Bird", "003.Absent_Bird":
        for number in range(train + test):
            key, image = len(files["images"]) + 1, f"{species}/bird_{number:02}.jpg"
            points = {} if "Absent" in species else draw(folder / "images" / image, random, hidden=number % 2)
            files["images"].append(f"{key} {image}")
            files["bounding_boxes"].append(f"{key} 4.0 6.0 {99 if number == 0 else 88}.0 70.0")
            files["train_test_split"].append(f"{key} {int(number < train)}")
            for label in range(6):
                x, y = points.get(label, (0, 0))
                files["parts/part_locs"].append(f"{key} {label + 1} {x}.0 {y}.0 {int(label in points)}")
    files["parts/parts"] = [f"{label + 1} {COLOURS[label]} part" for label in range(6)]
    for name, lines in files.items():
        _write(folder / f"{name}.txt", "\n".join(lines) + "\n")
    return folder


def make_spair(data_dir, separator=":", train=6, test=4):
    """The large layout lists every pair in both directions, and the small one every second line of that."""
    folder, random = data_dir / "SPair-71k", np.random.default_rng(0)
    for year, (split, count) in enumerate({"trn": train, "val": 2, "test": test}.items(), 2008):
        lines = []
        for category in "cat", "dog":
            names = [f"{year}_{number:06}" for number in range(count)]
            for number, name in enumerate(names):
                points = draw(folder / "JPEGImages" / category / f"{name}.jpg", random, hidden=number % 2)
                annotation = {"bndbox": BOX, "kps": {str(label): points.get(label) for label in range(30)}}
                _write(folder / "ImageAnnotation" / category / f"{name}.json", json.dumps(annotation))
            for source, target in permutations(range(count), 2):
                lines.append(f"{len(lines) + 1:06}-{names[source]}-{names[target]}{separator}{category}")
                annotation = {
                    "viewpoint_variation": (source + target) % 3,
                    "scale_variation": source * target % 3,
                    "truncation": source % 2 + 2 * (target % 2),
                    "occlusion": (source > 1) + 2 * (target > 1),
                }
                _write(folder / "PairAnnotation" / split / f"{lines[-1]}.json", json.dumps(annotation))
        for layout, listed in ("large", lines), ("small", lines[::2]):
            _write(folder / "Layout" / layout / f"{split}.txt", "\n".join(listed) + "\n")
    return folder


def make_voc(data_dir, train=8, test=5):
    """Each class and split has two more objects: one truncated, and one from 2009 (dropped if a person)."""
    folder, random = data_dir / "PascalVOC", np.random.default_rng(0)
    voc = folder / "TrainVal" / "VOCdevkit" / "VOC2011"
    splits = {"train": np.empty(2, object), "test": np.empty(2, object)}
    for part, (split, count) in enumerate({"train": train, "test": test}.items()):
        for index, category in enumerate(("cat", "person")):
            splits[split][index] = []
            for number in range(count + 2):
                image = f"{2009 if number == count else 2008}_{part}{index}{number:04}"
                points = draw(voc / "JPEGImages" / f"{image}.jpg", random, hidden=number % 2)
                flags = f"<difficult>0</difficult><truncated>{int(number > count)}</truncated>"
                _write(
                    voc / "Annotations" / f"{image}.xml", f"<annotation><object>{flags}</object></annotation>"
                )
                keypoints = "".join(
                    f'<keypoint name="{COLOURS[k]}" x="{x}" y="{y}"/>' for k, (x, y) in points.items()
                )
                _write(
                    folder / "annotations" / category / f"{image}_1.xml",
                    '<annotation><visible_bounds xmin="4" ymin="6" width="88" height="70"/>'
                    f"<keypoints>{keypoints}</keypoints></annotation>",
                )
                splits[split][index].append(f"{category}/{image}_1.xml")
    np.savez(folder / "voc2011_pairs.npz", **splits)
    return folder


def make_lsp(data_dir, images=16):
    """The first half trains. Hidden joints have a position too, on no blob."""
    folder, random = data_dir / "lsp_dataset", np.random.default_rng(0)
    joints = np.ones((3, 14, images))
    for number in range(images):
        for label, point in draw(
            folder / "images" / f"im{number + 1:04}.jpg", random, hidden=number % 2
        ).items():
            joints[:, label, number] = *point, 0
    savemat(folder / "joints.mat", {"joints": joints})
    return folder


def make_animal_pose(data_dir, images=30):
    """One more image is only listed."""
    folder, random = data_dir / "animalpose", np.random.default_rng(0)
    categories = [
        {"id": key, "name": name, "keypoints": COLOURS[:6]} for key, name in ((1, "dog"), (2, "cat"))
    ]
    content = {"images": {}, "annotations": [], "categories": categories}
    for number in range(images + 1):
        file = content["images"][str(number)] = f"animal{number}.jpg"
        points = draw(folder / "images" / file, random, hidden=number % 2) if number < images else {}
        keypoints = [[*points.get(label, (0, 0)), int(label in points)] for label in range(6)]
        content["annotations"].append(
            {"image_id": number, "bbox": BOX, "keypoints": keypoints, "category_id": 1 + number % 3 % 2}
        )
    _write(folder / "keypoints.json", json.dumps(content))
    return folder

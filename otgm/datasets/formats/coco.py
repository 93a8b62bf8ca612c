"""COCO keypoints: a JSON file of `images`, `annotations` and `categories`, as most labelling tools export."""

import json
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from otgm.data.collection import Annotated
from otgm.data.cropping import Box
from otgm.datasets.formats.label_file import (
    AROUND_POINTS,
    NO_POSITION,
    ONE_CLASS,
    UNLABELLED,
    LabelFile,
    image_path,
    require_within_limit,
)
from otgm.errors import OtgmError

_PROBED = 20  # images by which their folder is recognised


def read(path: Path) -> LabelFile:
    content = _parsed(path)
    objects = []
    dropped: Counter[str] = Counter()
    seen = set()
    place = "images"
    try:
        images = _by_id(content["images"])
        sizes = {
            image_path(image["file_name"]): (int(image["width"]), int(image["height"]))
            for image in images.values()
            if image.get("width") and image.get("height")
        }
        place = "categories"
        categories = _by_id(content.get("categories") or [])
        for number, annotation in enumerate(content["annotations"], 1):
            place = f"annotation number {number}"
            if "id" in annotation:
                place = f"annotation {annotation['id']}"
            if annotation.get("iscrowd") not in (None, 0, "0"):
                dropped["crowds"] += 1
                continue
            if len(categories) == 1:
                annotation.setdefault("category_id", *categories)
            category: dict[str, Any] = (
                _entry(categories, annotation, "category_id") if categories else {"id": ONE_CLASS}
            )
            name = str(category.get("name") or category["id"]).strip()
            keypoints = _keypoints(annotation.get("keypoints") or [], category.get("keypoints"), dropped)
            image = image_path(_entry(images, annotation, "image_id")["file_name"])
            # An object that is listed twice would be paired with itself.
            identity = image, name, *keypoints, *keypoints.values()
            if keypoints and identity in seen:
                dropped["objects that repeat another"] += 1
                continue
            seen.add(identity)
            objects.append(Annotated(place, image, name, "", keypoints, _box(annotation)))
    except KeyError as error:
        raise OtgmError(f"{path}, {place}: the field {error} is missing.") from None
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise OtgmError(f"{path}, {place}: this is not COCO's format: {error}.") from None
    if not any(item.keypoints for item in objects):
        raise OtgmError(
            f"{path} has no labelled keypoints. Export it as 'COCO Keypoints', not as boxes alone."
        )

    root, folder = _image_folder(path, [item.image for item in objects if item.keypoints])
    # Without a box, several objects of an image would all get the same crop.
    several = len({item.image for item in objects if item.keypoints}) < sum(
        bool(o.keypoints) for o in objects
    )
    default = AROUND_POINTS if several else None
    objects = [replace(item, image=folder + item.image, box=item.box or default) for item in objects]
    return LabelFile(path, root, objects, dropped, stated_sizes={folder + k: v for k, v in sizes.items()})


def _parsed(path: Path) -> dict[str, Any]:
    def without_outline(entry: dict[str, Any]) -> dict[str, Any]:
        entry.pop("segmentation", None)  # most of a large file
        return entry

    text = path.read_bytes()
    require_within_limit(text.count(b'"image_id"'), path)  # before parsing, which takes the memory
    try:
        content = json.loads(text, object_hook=without_outline)
    except (ValueError, RecursionError) as error:
        raise OtgmError(f"{path} is not whole, valid JSON: {error}.") from None
    if not (
        isinstance(content, dict) and all(isinstance(content.get(k), list) for k in ("images", "annotations"))
    ):
        raise OtgmError(
            f"{path} is not a COCO file, which has a list of `images` and a list of `annotations`."
        )
    return content


def _by_id(entries: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for entry in entries:
        if found.setdefault(str(entry["id"]), entry) != entry:
            raise ValueError(f"the id {entry['id']} is given twice, as happens when files are merged")
    return found


def _entry(entries: dict[str, dict[str, Any]], annotation: dict[str, Any], field: str) -> dict[str, Any]:
    if (entry := entries.get(str(annotation[field]))) is None:
        raise ValueError(f"its {field} {annotation[field]} is not listed")
    return entry


def _keypoints(
    values: list[Any], names: list[Any] | None, dropped: Counter[str]
) -> dict[str, tuple[float, float]]:
    """Flag 0 is unlabelled, whatever its position; 1 is labelled but hidden, and 2 is visible."""
    if not values:
        return {}
    names = names or list(range(1, len(values) // 3 + 1))
    if len(values) != 3 * len(names):
        raise ValueError(
            f"it has {len(values)} values, not x, y and a flag for each of {len(names)} keypoints"
        )
    if len(set(names)) < len(names):
        raise ValueError("its category gives two keypoints the same name")
    keypoints = {}
    for name, x, y, flag in zip(names, values[::3], values[1::3], values[2::3], strict=True):
        if not float(flag or 0) > 0:
            dropped[UNLABELLED] += 1
        elif x is None or y is None or math.isnan(float(x) + float(y)):
            dropped[NO_POSITION] += 1
        else:
            keypoints[str(name)] = float(x), float(y)
    return keypoints


def _box(annotation: dict[str, Any]) -> Box | None:
    if not (values := annotation.get("bbox")):
        return None
    if len(values) != 4 or not math.isfinite(sum(map(float, values))):
        raise ValueError(f"its bbox is {values}, not x, y, width and height")
    x, y, width, height = map(float, values)
    return x, y, round(x + width, 9), round(y + height, 9)  # without the sum's rounding error


def _image_folder(path: Path, images: list[str]) -> tuple[Path, str]:
    """The root of the export, and the way from there to the images, in the layouts of the common tools."""
    words = path.stem.split("_")  # person_keypoints_val2017.json describes val2017
    subsets = ["_".join(words[start:]) for start in range(len(words))]
    folders = [f"{top}{subset}/" for subset in subsets for top in ("images/", "")] + ["images/", "data/"]
    here, above = path.parent, path.absolute().parent.parent
    places = [(here, ""), *((root, folder) for root in (here, above) for folder in folders), (above, "")]
    probes = list(dict.fromkeys(images))[:_PROBED]
    return max(places, key=lambda place: sum((place[0] / (place[1] + name)).is_file() for name in probes))

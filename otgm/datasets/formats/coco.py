"""COCO keypoints: a JSON file of `images`, `annotations` and `categories`, as most labelling tools export."""

import json
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from otgm.data.collection import Annotated
from otgm.data.cropping import Box
from otgm.data.user_csv import plain_name
from otgm.datasets.formats.image_search import usual_places
from otgm.datasets.formats.label_file import (
    NO_POSITION,
    ONE_CLASS,
    UNLABELLED,
    LabelFile,
    image_path,
    require_within_limit,
    with_boxes_if_shared,
)
from otgm.errors import OtgmError

_PROBED = 20  # images by which their folder is recognised
_HIGHEST_FLAG = 3  # COCO's is 2, and AI Challenger's 3


def read(path: Path) -> LabelFile:
    content = _parsed(path)
    objects = []
    dropped: Counter[str] = Counter()
    seen = set()
    sizes: dict[str, tuple[int, int]] = {}
    videos: dict[str, str] = {}
    listed: dict[str, None] = {}
    place = "images"
    try:
        images = _by_id(content["images"])
        for entry in images.values():
            image = image_path(entry["file_name"])
            if entry.get("width") and entry.get("height"):
                sizes[image] = int(entry["width"]), int(entry["height"])
            video = entry.get("video_id", entry.get("vid_id"))  # the second is PoseTrack's
            if video is not None:
                videos[image] = str(video)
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
            name = plain_name(category.get("name") or category["id"])
            names = list(map(plain_name, category.get("keypoints") or []))
            keypoints = _keypoints(annotation, names, dropped)
            listed |= dict.fromkeys(names if keypoints else [])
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
    objects = [replace(item, image=folder + item.image) for item in with_boxes_if_shared(objects)]
    sizes = {folder + image: size for image, size in sizes.items()}
    videos = {folder + image: video for image, video in videos.items()}
    return LabelFile(path, root, objects, dropped, stated_sizes=sizes, videos=videos, names=list(listed))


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
    entry = entries.get(str(annotation[field]))
    if entry is None:
        raise ValueError(f"its {field} {annotation[field]} is not listed")
    return entry


def _triples(annotation: dict[str, Any], count: int) -> list[list[Any]]:
    """x, y and the flag of each keypoint. `count` is the number that the category names, or 0."""
    values = annotation.get("keypoints") or []
    if len(values) != 3 * count:  # Human-Art names 21 points, and keeps `keypoints` for COCO's 17
        values = annotation.get(f"keypoints_{count}") or values
    if all(isinstance(value, list) for value in values):
        rows = values
    else:
        has_flags = all(float(flag or 0) <= _HIGHEST_FLAG for flag in values[2::3])
        if len(values) == 2 * count and not has_flags:
            width = 2
        elif len(values) == 3 * count or (not count and has_flags and len(values) % 3 == 0):
            width = 3
        else:
            raise ValueError(
                f"it has {len(values)} values, not x, y and a flag for each of {count or 'its'} keypoints"
            )
        rows = [values[start : start + width] for start in range(0, len(values), width)]
    if all(len(row) == 2 for row in rows):
        flags = np.ravel(annotation.get("keypoints_valid", [1] * len(rows)))  # as UBody has them
        if rows and len(flags) != len(rows):
            raise ValueError(f"it has {len(rows)} keypoints, and {len(flags)} flags in keypoints_valid")
        rows = [[*row, flag] for row, flag in zip(rows, flags, strict=False)]
    if any(len(row) != 3 for row in rows):
        raise ValueError("its keypoints are lists, but not all of x, y and a flag")
    if rows and count and len(rows) != count:
        raise ValueError(f"it has {len(rows)} keypoints, and its category names {count}")
    return rows


def _keypoints(
    annotation: dict[str, Any], names: list[str], dropped: Counter[str]
) -> dict[str, tuple[float, float]]:
    """Flag 0 is unlabelled, whatever its position; 1 is labelled but hidden, and 2 is visible."""
    triples = _triples(annotation, len(names))
    if not triples:
        return {}
    if len(set(names)) < len(names):
        raise ValueError("its category gives two keypoints the same name")
    keypoints = {}
    for name, (x, y, flag) in zip(names or range(1, len(triples) + 1), triples, strict=True):
        if not float(flag or 0) > 0:
            dropped[UNLABELLED] += 1
        elif x is None or y is None or math.isnan(float(x) + float(y)):
            dropped[NO_POSITION] += 1
        else:
            keypoints[str(name)] = float(x), float(y)
    return keypoints


def _box(annotation: dict[str, Any]) -> Box | None:
    values = annotation.get("bbox")
    if not values:
        return None
    if len(values) != 4 or not math.isfinite(sum(map(float, values))):
        raise ValueError(f"its bbox is {values}, not x, y, width and height")
    x, y, width, height = map(float, values)
    return x, y, round(x + width, 9), round(y + height, 9)  # without the sum's rounding error


def _image_folder(path: Path, images: list[str]) -> tuple[Path, str]:
    """The root of the export, and the way from there to the images, in the layouts of the common tools."""
    probes = list(dict.fromkeys(images))[:_PROBED]

    def hits(place: tuple[Path, str]) -> int:
        root, folder = place
        return sum((root / (folder + name)).is_file() for name in probes)

    return max(usual_places(path), key=hits)

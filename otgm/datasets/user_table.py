"""A user's own keypoint set: images and one CSV file with a row for each keypoint."""

import posixpath
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from otgm.data.collection import Annotated, Collection
from otgm.data.images import Box, open_rgb
from otgm.data.user_csv import parse_numbers, read_table
from otgm.datasets.raw import Raw
from otgm.errors import OtgmError

COLUMNS = ("image", "category", "split", "keypoint", "x", "y")
BOX_COLUMNS = ("x_min", "y_min", "x_max", "y_max")
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_BLANK = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_MARGIN = 0.25  # how far outside its image a keypoint may lie, as a share of the image's size


def load(raw: Raw) -> Collection:
    path = raw.path
    raw.watch(path)
    table = read_table(path, COLUMNS, BOX_COLUMNS)
    _clean_names(table, path)
    table["box"] = pd.Series(_boxes(table, path), table.index, object)
    hidden = _blank(table[["x", "y"]])
    table = table[~hidden].copy()
    for axis in "xy":
        table[axis] = parse_numbers(table[axis].items(), path, axis)
    if len(table) and table[["x", "y"]].abs().to_numpy().max() <= 1:
        raise OtgmError(
            f"{path}: no x or y is above 1. Give positions in pixels, not as shares of the image."
        )
    farthest = {axis: table.groupby("image")[axis].agg(["idxmin", "idxmax"]) for axis in "xy"}

    def picture(image: str) -> Image.Image:
        opened = open_rgb(path.parent / image)
        for axis, size in zip("xy", opened.size, strict=True):
            for line in farthest[axis].loc[image].to_numpy():
                position = table[axis][line]
                if not -_MARGIN <= position / size <= 1 + _MARGIN:
                    raise OtgmError(
                        f"{path}, line {line}: {axis} is {position:g}, far outside {image}, "
                        f"which has {opened.width}×{opened.height} pixels."
                    )
        return opened

    dropped = Counter({"keypoints without a position": int(hidden.sum())})
    objects = _objects(table, path)
    for image in sorted({item.image for item in objects}):
        raw.watch(path.parent / image)
    return Collection(objects, picture, test_pairs=100, dropped=dropped, notes=_lone_names(table))


def _lone_names(table: pd.DataFrame) -> list[str]:
    """Point out likely misspellings, which would otherwise only shrink the pairs."""
    lone = table[~table.duplicated(["category", "keypoint"], keep=False)]
    if lone.empty:
        return []
    category, keypoint = lone.iloc[0][["category", "keypoint"]]
    return [
        f"Keypoint names that occur once in their class, and so in no pair: {len(lone)}, the first being "
        f"{keypoint!r} of {category!r} on line {lone.index[0]} of the table."
    ]


def _blank(cells: pd.DataFrame) -> pd.Series:
    return cells.map(str.casefold).isin(_BLANK).all(axis=1)


def _clean_names(table: pd.DataFrame, path: Path) -> None:
    """Check the text columns, and give one spelling to names that differ only in how they were typed."""
    for column in COLUMNS[:4]:
        if (empty := table[column] == "").any():
            raise OtgmError(f"{path}, line {empty.idxmax()}: {column} is empty.")
    splits = table["split"].str.casefold().map(_SPLITS)
    if splits.isna().any():
        line = splits.isna().idxmax()
        raise OtgmError(
            f"{path}, line {line}: split is {table.at[line, 'split']!r}, but must be train or test."
        )
    table["split"] = splits
    table["image"] = [posixpath.normpath(image.replace("\\", "/")) for image in table["image"]]
    for column in "category", "keypoint":
        # Training rows choose the spelling, so that the test rows have no say in the training data.
        names = table.sort_values("split", ascending=False, kind="stable")[column].str.split().str.join(" ")
        keys = names.str.normalize("NFKC").str.casefold().str.rstrip(".")
        table[column] = names.groupby(keys).transform("first")


def _boxes(table: pd.DataFrame, path: Path) -> list[Box | None]:
    absent = [column for column in BOX_COLUMNS if column not in table]
    if len(absent) == len(BOX_COLUMNS):
        return [None] * len(table)
    if absent:
        raise OtgmError(f"{path} has box columns, but not {', '.join(absent)}.")
    given = table[~_blank(table[list(BOX_COLUMNS)])]
    sides = (parse_numbers(given[column].items(), path, column).tolist() for column in BOX_COLUMNS)
    boxes = dict(zip(given.index, zip(*sides, strict=True), strict=True))
    for line, (x_min, y_min, x_max, y_max) in boxes.items():
        if x_max <= x_min or y_max <= y_min:
            raise OtgmError(f"{path}, line {line}: the box needs x_min < x_max and y_min < y_max.")
    return [boxes.get(line) for line in table.index]


def _objects(table: pd.DataFrame, path: Path) -> list[Annotated]:
    """Rows of one image, category and box are one object."""
    objects: dict[tuple[str, str, Any], Annotated] = {}
    boxed: dict[tuple[str, str], bool] = {}
    for line, image, category, split, keypoint, x, y, box in table[[*COLUMNS, "box"]].itertuples():
        where = f"{path}, line {line}"
        if (image, category, box) not in objects:
            if not (path.parent / image).is_file():
                raise OtgmError(f"{where}: there is no image {image!r}. Paths are relative to the table.")
            if boxed.setdefault((image, category), box is not None) != (box is not None):
                raise OtgmError(f"{where}: {image} has rows with and without a box. Give it on every row.")
            objects[image, category, box] = Annotated(image, image, category, split, {}, box)
        item = objects[image, category, box]
        if item.split != split:
            raise OtgmError(f"{where}: {image} is in {split} here, but in {item.split} above.")
        if item.keypoints.setdefault(keypoint, (x, y)) != (x, y):
            raise OtgmError(
                f"{where}: {image} has the keypoint {keypoint!r} twice. Tell several objects in one image "
                f"apart with the columns {', '.join(BOX_COLUMNS)}."
            )
    seen: Counter[str] = Counter()
    named = []
    for item in sorted(
        objects.values(), key=lambda item: (item.split != "train", item.category, item.box or ())
    ):
        seen[item.image] += 1
        named.append(
            item if seen[item.image] == 1 else replace(item, name=f"{item.image}#{seen[item.image]}")
        )
    return named

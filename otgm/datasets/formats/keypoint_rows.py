"""Our own table: a CSV file with a row for each keypoint."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from otgm.data.collection import Annotated
from otgm.data.cropping import Box
from otgm.data.prepared import BOX_COLUMNS
from otgm.data.user_csv import name_key, parse_numbers, plain_name, read_table
from otgm.datasets.formats.label_file import (
    BLANK,
    NO_POSITION,
    ONE_CLASS,
    UNLABELLED,
    UNSEEN,
    LabelFile,
    image_path,
    require_within_limit,
)
from otgm.errors import OtgmError
from otgm.escaping import from_csv_text

REQUIRED = ("image", "keypoint", "x", "y")
# The first of its headings that a table has is taken.
OPTIONAL = {
    "category": ("category", "class", "species"),
    "split": ("split", "subset", "set"),
    "visibility": ("visibility", "visible"),
    "video": ("video",),
}
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}


def read(path: Path) -> LabelFile:
    table, notes = _columns(path)
    _clean_names(table, path)
    names = list(table["keypoint"].unique())
    table["box"] = pd.Series(_boxes(table, path), table.index, object)
    blank = _blank(table, ["x", "y"])
    unseen = _mapped(table["visibility"], str.casefold).isin(UNSEEN) & ~blank
    table = table[~(blank | unseen)].copy()
    for axis in "xy":
        table[axis] = parse_numbers(table[axis].items(), path, axis)

    def place(item: Annotated, keypoint: str) -> str:
        x, y = item.keypoints[keypoint]
        own = (table["image"] == item.image) & (table["x"] == x) & (table["y"] == y)
        return f"line {own.idxmax()}"

    dropped = Counter({NO_POSITION: int(blank.sum()), UNLABELLED: int(unseen.sum())})
    filmed = table[table["video"] != ""]
    videos = dict(zip(filmed["image"], _mapped(filmed["video"], name_key), strict=True))
    notes += _lone_names(table)
    objects = _objects(table, path)
    return LabelFile(path, path.parent, objects, dropped, notes, videos=videos, place=place, names=names)


def _columns(path: Path) -> tuple[pd.DataFrame, list[str]]:
    """The table with all of its optional text columns, and a note if it names no classes."""
    others = [heading for headings in OPTIONAL.values() for heading in headings]
    table = read_table(path, REQUIRED, [*others, *BOX_COLUMNS])
    for column, headings in OPTIONAL.items():
        table[column] = next((table[heading] for heading in headings if heading in table), "")
    if (table["category"] != "").any():
        return table, []
    return table.assign(category=ONE_CLASS), ["The table has no category, so its objects are one class."]


def _mapped(cells: pd.Series, change: Callable[[str], Any]) -> pd.Series:
    return cells.map({cell: change(cell) for cell in cells.unique()}).astype(object)


def _blank(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    return pd.concat([_mapped(table[name], str.casefold).isin(BLANK) for name in columns], axis=1).all(axis=1)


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


def _clean_names(table: pd.DataFrame, path: Path) -> None:
    """Check the text columns, and give one spelling to names that differ only in how they were typed."""
    has_split = bool((table["split"] != "").any())
    for column in "image", "category", *["split"] * has_split, "keypoint":
        empty = table[column] == ""
        if empty.any():
            raise OtgmError(f"{path}, line {empty.idxmax()}: {column} is empty.")
    splits = _mapped(table["split"], lambda split: _SPLITS.get(name_key(split), ""))
    unknown = splits == ""
    if has_split and unknown.any():
        line = unknown.idxmax()
        raise OtgmError(
            f"{path}, line {line}: split is {table.at[line, 'split']!r}, but must be train or test."
        )
    table["split"], table["image"] = splits, _mapped(table["image"], image_path)
    for column in "category", "keypoint":
        first: dict[str, str] = {}
        spelling = {}
        # Training rows choose the spelling, so that the test rows have no say in the training data.
        for typed in [*table[column][splits == "train"].unique(), *table[column].unique()]:
            spelling[typed] = first.setdefault(name_key(typed), plain_name(from_csv_text(typed)))
        table[column] = _mapped(table[column], spelling.__getitem__)


def _boxes(table: pd.DataFrame, path: Path) -> list[Box | None]:
    columns = list(BOX_COLUMNS)
    absent = [column for column in columns if column not in table]
    if absent == columns:
        return [None] * len(table)
    if absent:
        raise OtgmError(f"{path} has box columns, but not {', '.join(absent)}.")
    given = table.loc[~_blank(table, columns), columns].drop_duplicates()
    sides = (parse_numbers(given[column].items(), path, column).tolist() for column in columns)
    boxes = {}
    for (line, *cells), box in zip(given.itertuples(), zip(*sides, strict=True), strict=True):
        if box[2] <= box[0] or box[3] <= box[1]:
            raise OtgmError(
                f"{path}, line {line}: the box needs x_min < x_max and y_min < y_max. "
                "Give two corners, not a width and a height."
            )
        boxes[tuple(cells)] = box
    return [boxes.get(cells) for cells in table[columns].itertuples(index=False, name=None)]


def _objects(table: pd.DataFrame, path: Path) -> list[Annotated]:
    """Rows of one image, category and box are one object."""
    objects: dict[tuple[str, str, Any], Annotated] = {}
    boxed: dict[tuple[str, str], bool] = {}
    rows = table[[*REQUIRED, "category", "split", "box"]].itertuples(name=None)
    for line, image, keypoint, x, y, category, split, box in rows:
        item = objects.get((image, category, box))
        if not item:
            if boxed.setdefault((image, category), box is not None) != (box is not None):
                raise OtgmError(
                    f"{path}, line {line}: {image} has rows with and without a box. Give it on every row."
                )
            item = objects[image, category, box] = Annotated(f"line {line}", image, category, split, {}, box)
            require_within_limit(len(objects), path)
        if item.split != split:
            raise OtgmError(f"{path}, line {line}: {image} is in {split} here, but in {item.split} above.")
        if item.keypoints.setdefault(keypoint, (x, y)) != (x, y):
            raise OtgmError(
                f"{path}, line {line}: {image} has the keypoint {keypoint!r} twice. Tell several objects in "
                f"one image apart with the columns {', '.join(BOX_COLUMNS)}."
            )
    return list(objects.values())

"""A wide table: a row for each image, as `id,X1,Y1,X2,Y2,…` or `image,nose_x,nose_y,…`."""

import re
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np

from otgm.data.collection import Annotated
from otgm.data.user_csv import HEAD, name_key, parse_numbers, plain_name, read_table, stream_rows
from otgm.datasets.formats.label_file import (
    BLANK,
    NO_POSITION,
    ONE_CLASS,
    LabelFile,
    image_path,
    require_within_limit,
    with_boxes_if_shared,
)
from otgm.errors import OtgmError
from otgm.escaping import from_csv_text

_IMAGE_HEADINGS = ("image", "file", "filename", "file name", "file_name", "path", "id", "specimen", "name")
_FORMS = (
    re.compile(r"(?P<name>.+?)[ _.-](?P<axis>[xyz])", re.IGNORECASE),
    re.compile(r"(?P<axis>[xyz])(?:[ _.-]|(?=\d))(?P<name>.+)", re.IGNORECASE),
    re.compile(r"(?P<name>.*\d)(?P<axis>[xyz])", re.IGNORECASE),
)
_OF_A_BOX = ("min", "max")

_Columns = dict[str, dict[str, str]]  # the heading of each keypoint's axes


def _columns(header: list[str]) -> _Columns:
    columns: _Columns = {}
    spelling: dict[str, str] = {}
    for heading in header:
        found = next(filter(None, (form.fullmatch(from_csv_text(heading)) for form in _FORMS)), None)
        if found and found["name"].casefold() not in _OF_A_BOX:
            name = spelling.setdefault(name_key(found["name"]), plain_name(found["name"]))
            columns.setdefault(name, {})[found["axis"].lower()] = heading
    if all(name.isdecimal() for name in columns):  # TPS knows a landmark by its place alone
        return {name: columns[name] for name in sorted(columns, key=int)}
    return columns


def _header(path: Path) -> tuple[int, list[str]] | None:
    for line, cells in islice(stream_rows(path), HEAD):
        if "keypoint" in map(name_key, cells):  # our own table
            return None
        if any({"x", "y"} <= axes.keys() for axes in _columns(cells).values()):
            return line, cells
    return None


def recognises(path: Path) -> bool:
    return _header(path) is not None


def _image_heading(header: list[str], columns: _Columns, place: str) -> str:
    positions = {heading for axes in columns.values() for heading in axes.values()}
    others = {name_key(heading): heading for heading in header if heading and heading not in positions}
    named = [others[key] for key in _IMAGE_HEADINGS if key in others]
    if named or len(others) == 1:
        return [*named, *others.values()][0]
    raise OtgmError(f"{place}: no column is known to name the images. Give it the heading `image` or `id`.")


def read(path: Path) -> LabelFile:
    line, header = _header(path) or (0, [])
    columns, place = _columns(header), f"{path}, line {line}"
    for name, axes in columns.items():
        if "z" in axes:
            raise OtgmError(f"{place}: {axes['z']} is a third axis, and images have two.")
        if len(axes) < 2:
            raise OtgmError(
                f"{place}: the keypoint {name} needs an x and a y, and has only {', '.join(axes.values())}."
            )
    image_heading = _image_heading(header, columns, place)
    headings = [axes[axis] for axes in columns.values() for axis in "xy"]
    table = read_table(path, [image_heading, *headings])
    table = table[~table.isin(["", "-"]).all(axis=1)]  # a rule under the header
    require_within_limit(len(table), path)

    cells = table[headings].to_numpy()
    given = ~np.isin(np.char.lower(cells.astype(str)), BLANK).reshape(len(table), -1, 2).all(-1).repeat(2, 1)
    lines = np.broadcast_to(table.index.to_numpy()[:, None], cells.shape)
    positions = np.full(cells.shape, np.nan)
    positions[given] = parse_numbers(zip(lines[given], cells[given], strict=True), path, "a position")
    file = LabelFile(path, path.parent, [], Counter(), names=list(columns), y_unstated=True)
    for line, image, row in zip(table.index, table[image_heading], positions, strict=True):
        if not image:
            raise OtgmError(f"{path}, line {line}: {image_heading} is empty.")
        keypoints = {}
        for name, (x, y) in zip(columns, row.reshape(-1, 2).tolist(), strict=True):
            if not (np.isnan(x) or x == y <= 0):  # programs write a missing point as (0, 0) or (-1, -1)
                keypoints[name] = x, y
        file.dropped[NO_POSITION] += len(columns) - len(keypoints)
        file.objects.append(Annotated(f"line {line}", image_path(image), ONE_CLASS, "", keypoints))
    file.objects = with_boxes_if_shared(file.objects)
    return file

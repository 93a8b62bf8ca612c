"""DeepLabCut's `CollectedData*.csv`: a row for each frame, under three or four rows of headings."""

import posixpath
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path

from otgm.data.collection import Annotated
from otgm.data.user_csv import HEAD, Row, body, name_key, parse_numbers, stream_rows
from otgm.datasets.formats.label_file import (
    AROUND_POINTS,
    BLANK,
    NO_POSITION,
    ONE_CLASS,
    LabelFile,
    image_path,
    require_within_limit,
)
from otgm.errors import OtgmError

SCENE = "single"  # the individual that holds the scene's landmarks
Columns = dict[str, dict[str, tuple[int, int]]]  # the places of x and y, by individual and body part


def recognises(path: Path) -> bool:
    firsts = {_first(cells) for _, cells in islice(stream_rows(path), HEAD)}
    return {"scorer", "bodyparts"} <= firsts


def read(path: Path) -> LabelFile:
    rows, headings = stream_rows(path), {}
    for _, cells in islice(rows, HEAD):
        headings[_first(cells)] = cells
        if "coords" in headings:
            break
    columns = _columns(headings, path)
    start = min(min(places) for parts in columns.values() for places in parts.values())
    dropped: Counter[str] = Counter()
    frames: dict[str, Row] = {}
    for line, cells in body(rows, None, len(headings["coords"]), path):
        if cells == headings.get(_first(cells)):
            continue
        if not (image := "/".join(filter(None, cells[:start]))):
            raise OtgmError(f"{path}, line {line}: the image's path is empty.")
        if (earlier := frames.setdefault(image_path(image), (line, cells)))[1][start:] != cells[start:]:
            raise OtgmError(f"{path}, line {line}: {image} has other positions on line {earlier[0]}.")
        require_within_limit(len(frames) * len(columns), path)

    def labelled(cells: list[str], parts: dict[str, tuple[int, int]]) -> dict[str, tuple[int, int]]:
        return {
            part: (x, y)
            for part, (x, y) in parts.items()
            if cells[x].casefold() not in BLANK or cells[y].casefold() not in BLANK
        }

    landmarks = columns.pop(SCENE, {}) if len(columns) > 1 else {}
    dropped["landmarks of the scene"] = sum(len(labelled(cells, landmarks)) for _, cells in frames.values())
    texts = (
        (line, cells[place])
        for line, cells in frames.values()
        for parts in columns.values()
        for places in labelled(cells, parts).values()
        for place in places
    )
    points = iter(parse_numbers(texts, path, "a position").reshape(-1, 2))
    box = AROUND_POINTS if len(columns) > 1 else None
    objects = []
    for image, (line, cells) in frames.items():
        for parts in columns.values():
            keypoints = {part: tuple(next(points).tolist()) for part in labelled(cells, parts)}
            dropped[NO_POSITION] += len(parts) - len(keypoints)
            objects.append(Annotated(f"line {line}", image, ONE_CLASS, "", keypoints, box))
    return _located(LabelFile(path, path.parent, objects, dropped), list(frames))


def _first(cells: list[str]) -> str:
    return next(filter(None, cells)).casefold()


def _columns(headings: dict[str, list[str]], path: Path) -> Columns:
    if not {"bodyparts", "coords"} <= headings.keys():
        raise OtgmError(f"{path} needs DeepLabCut's rows of headings: scorer, bodyparts and coords.")
    coords = [cell.casefold() for cell in headings["coords"]]
    if "likelihood" in coords:
        raise OtgmError(
            f"{path} holds a network's predictions. The labels are in CollectedData_<scorer>.csv."
        )
    parts, individuals = (
        headings.get(name, []) + [""] * len(coords) for name in ("bodyparts", "individuals")
    )
    columns: Columns = {}
    for x in (place for place, axis in enumerate(coords) if axis == "x"):
        # A spreadsheet leaves the second of two merged headings empty.
        if (
            coords[x + 1 : x + 2] != ["y"]
            or not parts[x]
            or name_key(parts[x + 1]) not in ("", name_key(parts[x]))
        ):
            raise OtgmError(
                f"{path}: column {x + 1} needs a body part, and that part's y in the next column."
            )
        individuals[x] = individuals[x] or (list(columns)[-1] if columns else "")
        if columns.setdefault(individuals[x], {}).setdefault(parts[x], (x, x + 1)) != (x, x + 1):
            raise OtgmError(f"{path} has the body part {parts[x]!r} twice. Keep the columns of one scorer.")
    if not columns or coords.count("x") != coords.count("y"):
        raise OtgmError(f"{path}: the row `coords` needs an x and a y for each body part.")
    return columns


def _located(file: LabelFile, images: list[str]) -> LabelFile:
    """Paths start at the project's root, up to three folders above. Or the folder has left its project."""
    for root in file.path.absolute().parents[:4]:
        if any((root / image).is_file() for image in images[:HEAD]):
            return replace(file, root=root)
    if len(set(map(posixpath.dirname, images))) == 1:
        file.objects = [replace(item, image=posixpath.basename(item.image)) for item in file.objects]
    return file

"""`CollectedData*.csv` of DeepLabCut and Lightning Pose: a row a frame, under 3 or 4 rows of headings."""

import math
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, product
from pathlib import Path

from otgm.data.collection import Annotated
from otgm.data.user_csv import HEAD, Row, body, name_key, parse_numbers, plain_name, stream_rows
from otgm.datasets.formats.label_file import (
    AROUND_POINTS,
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

SCENE = "single"  # the individual that holds the scene's landmarks
OUR_SCORER = "otgm"
ROUNDING = 0.01  # pixels by which two copies of a position may differ
_HEADINGS = ("scorer", "individuals", "bodyparts", "coords")
_FLAGS = ("visible", "visibility", "v")
_AXES = ("x", "y", "likelihood", *_FLAGS)


@dataclass(frozen=True)
class _Part:
    """The columns of one individual's body part."""

    individual: str
    name: str
    x: int
    y: int
    flag: int | None  # Lightning Pose's: 0 is unlabelled, 1 hidden and 2 visible
    likelihood: int | None

    def is_placed(self, cells: list[str]) -> bool:
        return cells[self.x].casefold() not in BLANK or cells[self.y].casefold() not in BLANK

    def is_flagged_out(self, cells: list[str]) -> bool:
        return self.flag is not None and cells[self.flag].casefold() in UNSEEN

    def is_predicted(self, cells: list[str]) -> bool:
        return self.likelihood is not None and cells[self.likelihood].casefold() not in BLANK


def recognises(path: Path) -> bool:
    found = {_heading(cells) for _, cells in islice(stream_rows(path), HEAD)}
    return len(found.intersection(_HEADINGS)) >= 2


def read(path: Path) -> LabelFile:
    rows, headings = stream_rows(path), {}
    for _, cells in islice(rows, HEAD):
        headings[_heading(cells)] = cells
        if "coords" in headings:
            break
    parts = _parts(headings, path)
    individuals = list(dict.fromkeys(part.individual for part in parts))
    frames = _frames(rows, headings, _path_columns(headings["coords"]), len(individuals), path)
    if OUR_SCORER not in headings.get("scorer", []):  # what `otgm place` wrote is there to be corrected
        _refuse_predictions(frames, parts, path)
    positions = _positions(frames, parts, path)
    has_scene = SCENE in individuals and len(individuals) > 1
    if has_scene:
        individuals.remove(SCENE)
    box = AROUND_POINTS if len(individuals) > 1 else None
    dropped: Counter[str] = Counter()
    objects = []
    for image, own in frames.items():
        keypoints: dict[str, dict[str, tuple[float, float]]] = {name: {} for name in individuals}
        for part in parts:
            position = positions[image].get(part.x)
            if has_scene and part.individual == SCENE:
                dropped["landmarks of the scene"] += position is not None
            elif position is not None:
                keypoints[part.individual][part.name] = position
            elif any(part.is_placed(cells) for _, cells in own):
                dropped[UNLABELLED] += 1
            else:
                dropped[NO_POSITION] += 1
        for points in keypoints.values():
            objects.append(Annotated(f"line {own[0][0]}", image, ONE_CLASS, "", points, box))
    videos = {image: posixpath.dirname(image) for image in frames if "labeled-data/" in image}
    names = list(dict.fromkeys(part.name for part in parts if part.individual in individuals))
    return _located(LabelFile(path, path.parent, objects, dropped, videos=videos, names=names), list(frames))


def _heading(cells: list[str]) -> str:
    """Which row of headings this is, if any."""
    filled = [cell for cell in cells if cell]
    return next((end for end in (filled[0].casefold(), filled[-1].casefold()) if end in _HEADINGS), "")


def _path_columns(coords: list[str]) -> range:
    """From the column that names the rows of headings up to the positions."""
    keys = [cell.casefold() for cell in coords]
    own = keys.index("coords")
    others = [place for place, key in enumerate(keys) if key in _AXES]
    return range(others[0]) if own < others[0] else range(own, others[-1], -1)


def _parts(headings: dict[str, list[str]], path: Path) -> list[_Part]:
    if not {"bodyparts", "coords"} <= headings.keys():
        raise OtgmError(f"{path} needs DeepLabCut's rows of headings: scorer, bodyparts and coords.")
    coords = [cell.casefold() for cell in headings["coords"]]
    names, individuals = (headings.get(row, []) + [""] * len(coords) for row in ("bodyparts", "individuals"))
    columns: dict[tuple[str, str], dict[str, int]] = {}
    individual = name = ""
    for place, axis in enumerate(coords):
        if axis not in _AXES:
            continue
        individual = individuals[place] or individual  # a spreadsheet fills only the first of merged cells
        if names[place] and name_key(names[place]) != name_key(name):
            name = plain_name(from_csv_text(names[place]))
        if columns.setdefault((individual, name), {}).setdefault(axis, place) != place:
            raise OtgmError(f"{path} has the body part {name!r} twice. Keep the columns of one scorer.")
    if not columns:
        raise OtgmError(f"{path}: the row `coords` needs an x and a y for each body part.")
    parts = []
    for (individual, name), own in columns.items():
        if not name or "x" not in own or "y" not in own:
            raise OtgmError(
                f"{path}: column {min(own.values()) + 1} needs a body part with an x and a y; "
                f"{name!r} has only {', '.join(own)}."
            )
        flag = next((own[heading] for heading in _FLAGS if heading in own), None)
        parts.append(_Part(individual, name, own["x"], own["y"], flag, own.get("likelihood")))
    return parts


def _frames(
    rows: Iterable[Row], headings: dict[str, list[str]], path_columns: range, individuals: int, path: Path
) -> dict[str, list[Row]]:
    """The rows of each image. One that was opened on two systems has a row for each spelling of its path."""
    frames: dict[str, list[Row]] = {}
    for line, cells in body(rows, None, len(headings["coords"]), path):
        if cells == headings.get(_heading(cells)):
            continue
        image = "/".join(cells[place] for place in path_columns if cells[place])
        if not image:
            raise OtgmError(f"{path}, line {line}: the image's path is empty.")
        frames.setdefault(image_path(image), []).append((line, cells))
        require_within_limit(len(frames) * individuals, path)
    return frames


def _refuse_predictions(frames: dict[str, list[Row]], parts: list[_Part], path: Path) -> None:
    """Refining a network's labels leaves their likelihoods in CollectedData, so these alone say nothing."""
    if all(part.likelihood is None for part in parts):
        return
    if not all(image.isdigit() for image in frames):  # a video's predictions count its frames
        if path.name.casefold().startswith("collecteddata"):
            return
        for _, cells in chain.from_iterable(frames.values()):
            if any(part.is_placed(cells) and not part.is_predicted(cells) for part in parts):
                return
    raise OtgmError(f"{path} holds a network's predictions. The labels are in CollectedData_<scorer>.csv.")


def _positions(
    frames: dict[str, list[Row]], parts: list[_Part], path: Path
) -> dict[str, dict[int, tuple[float, float]]]:
    """By image and by the column of x. The rows of one image add to each other, and may not disagree."""

    def labelled() -> Iterator[tuple[str, int, list[str], _Part]]:
        for image, own in frames.items():
            for (line, cells), part in product(own, parts):
                if part.is_placed(cells) and not part.is_flagged_out(cells):
                    yield image, line, cells, part

    texts = ((line, cells[axis]) for _, line, cells, part in labelled() for axis in (part.x, part.y))
    points = parse_numbers(texts, path, "a position").reshape(-1, 2)
    positions: dict[str, dict[int, tuple[float, float]]] = {image: {} for image in frames}
    for (image, line, _, part), point in zip(labelled(), points, strict=True):
        x, y = point.tolist()
        if math.dist(positions[image].setdefault(part.x, (x, y)), (x, y)) > ROUNDING:
            earlier = next(line for line, cells in frames[image] if part.is_placed(cells))
            raise OtgmError(
                f"{path}, line {line}: {image} has other positions on line {earlier}. Keep one of the rows."
            )
    return positions


def _located(file: LabelFile, images: list[str]) -> LabelFile:
    """Paths start at the project's root, up to three folders above. Or the folder has left its project."""
    for root in file.path.absolute().parents[:4]:
        if any((root / image).is_file() for image in images[:HEAD]):
            return replace(file, root=root)
    if len(set(map(posixpath.dirname, images))) == 1:
        file.objects = [replace(item, image=posixpath.basename(item.image)) for item in file.objects]
        file.videos = {posixpath.basename(image): video for image, video in file.videos.items()}
    return file

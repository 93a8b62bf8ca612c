"""Placed keypoints in the formats that other programs open. Each comes back through our own reader."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from otgm.datasets.formats.deeplabcut import OUR_SCORER
from otgm.datasets.formats.deeplabcut_project import FRAMES
from otgm.datasets.formats.label_file import numbered_names
from otgm.datasets.formats.tps import NAMES_COMMENT
from otgm.datasets.plausibility import PADDING
from otgm.errors import OtgmError
from otgm.escaping import csv_rows
from otgm.tools.place.placer import COLUMNS, Placed, keypoint_rows

BY_SUFFIX = {".csv": "table", ".tps": "tps", ".json": "coco"}


@dataclass(frozen=True)
class Output:
    file: Path
    names: list[str]
    placed: list[Placed]
    category: str = "object"
    origin: str = "top"  # of a wide table
    scale: str = ""  # for the images that `specimens` gives none
    specimens: dict[Path, dict[str, str]] = field(default_factory=dict)

    def path_of(self, placed: Placed, start: Path | None = None) -> str:
        """From the file's folder, so that the two can be moved together."""
        image = Path(placed.image)
        return Path(
            os.path.relpath(image.parent.resolve() / image.name, start or self.file.parent.resolve())
        ).as_posix()


def _cells(*numbers: float) -> list[float | None]:
    return [None if np.isnan(number) else round(float(number), 9) for number in numbers]


def _table(output: Output) -> str:
    def rows() -> Iterator[list[object]]:
        yield list(COLUMNS)
        for each in output.placed:
            path = output.path_of(each)
            for name, x, y, confidence in keypoint_rows(each, output.names):
                yield [path, name, *_cells(x, y, confidence)]

    return csv_rows(rows())


def _from_bottom(placed: Placed) -> np.ndarray:
    return np.column_stack([placed.points[:, 0], placed.size[1] - placed.points[:, 1]])


def _wide(output: Output) -> str:
    header = ["id"]
    for name in output.names:
        header += [f"X{name}", f"Y{name}"] if name.isdecimal() else [f"{name}_x", f"{name}_y"]
    rows: list[list[object]] = [list(header)]
    for each in output.placed:
        points = _from_bottom(each) if output.origin == "bottom" else each.points
        rows.append([output.path_of(each), *_cells(*points.ravel())])
    return csv_rows(rows)


def _tps(output: Output) -> str:
    lines = []
    for each in output.placed:
        lines.append(f"LM={len(output.names)}")
        # A negative position means that the landmark is missing.
        for x, y in np.nan_to_num(_from_bottom(each).clip(0), nan=-1):
            lines.append(" ".join(np.format_float_positional(value, 9, trim="0") for value in (x, y)))
        own = output.specimens.get(Path(each.image).resolve(), {})
        keys = {"IMAGE": output.path_of(each), "ID": Path(each.image).stem, "SCALE": output.scale} | own
        if output.names != numbered_names(len(output.names)):
            keys["COMMENT"] = NAMES_COMMENT + json.dumps(output.names)
        lines += [f"{key}={' '.join(value.splitlines())}" for key, value in keys.items() if value]
    return "".join(f"{line}\r\n" for line in lines)


def _annotation(number: int, placed: Placed) -> dict[str, object]:
    has = np.isfinite(placed.confidence)
    points = placed.points[has]
    padding = max(PADDING * np.ptp(points, axis=0).max(), 4)
    low, high = (points.min(0) - padding).clip(0), (points.max(0) + padding).clip(max=placed.size)
    triples = [
        [*point, 2] if known else [0, 0, 0] for point, known in zip(placed.points.tolist(), has, strict=True)
    ]
    return {
        "id": number,
        "image_id": number,
        "category_id": 1,
        "iscrowd": 0,
        "bbox": np.r_[low, high - low].round(2).tolist(),
        "area": round(float((high - low).prod()), 2),
        "num_keypoints": len(points),
        "keypoints": [value for triple in triples for value in triple],
        "score": round(float(placed.confidence[has].mean()), 4),
        "keypoint_scores": np.nan_to_num(placed.confidence).tolist(),
    }


def _coco(output: Output) -> str:
    numbered = list(enumerate(output.placed, 1))
    content = {
        "info": {"description": "Keypoints placed by otgm"},
        "licenses": [],
        "categories": [{"id": 1, "name": output.category, "keypoints": output.names, "skeleton": []}],
        "images": [
            {"id": number, "file_name": output.path_of(each), "width": each.size[0], "height": each.size[1]}
            for number, each in numbered
        ],
        "annotations": [_annotation(number, each) for number, each in numbered],
    }
    return json.dumps(content) + "\n"


def _deeplabcut(output: Output) -> str:
    """Named CollectedData_<scorer>.csv, it has the form of that scorer's labels. Else it has likelihoods."""
    named = re.fullmatch(r"CollectedData_(.+)", output.file.stem)
    axes = ["x", "y"] if named else ["x", "y", "likelihood"]
    rows: list[list[object]] = [
        ["scorer", *[named[1] if named else OUR_SCORER] * (len(axes) * len(output.names))],
        ["bodyparts", *np.repeat(output.names, len(axes)).tolist()],
        ["coords", *axes * len(output.names)],
    ]
    folder = output.file.parent.resolve()
    start = (
        folder.parent.parent if folder.parent.name == FRAMES else folder
    )  # DeepLabCut counts from its project
    for each in output.placed:
        values = np.column_stack([each.points, each.confidence])[:, : len(axes)]
        rows.append([output.path_of(each, start), *_cells(*values.ravel())])
    return csv_rows(rows)


WRITERS: dict[str, Callable[[Output], str]] = {
    "table": _table,
    "tps": _tps,
    "coco": _coco,
    "wide": _wide,
    "deeplabcut": _deeplabcut,
}


def format_for(file: Path, asked: str | None) -> str:
    """Our readers go by the suffix, so it must suit the format."""
    by_suffix = BY_SUFFIX.get(file.suffix.lower())
    if by_suffix is None:
        raise OtgmError(f"--out must end in {', '.join(BY_SUFFIX)}, and is {file}.")
    if asked not in (None, by_suffix) and not (by_suffix == "table" and asked in ("wide", "deeplabcut")):
        raise OtgmError(f"--format {asked} doesn't suit the suffix of {file}.")
    return asked or by_suffix

"""`otgm match`: images and their keypoint files in, a table and a picture out."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from tqdm import tqdm

from otgm.api import Graphs
from otgm.data.images import open_rgb
from otgm.data.user_csv import parse_numbers, read_table
from otgm.datasets.formats.label_file import image_path
from otgm.errors import OtgmError
from otgm.escaping import csv_table
from otgm.files import replacing, write_text
from otgm.helpers import counted
from otgm.report.match_pictures import MOST_TILES, Panel, draw_pair, draw_tracks, shrunk
from otgm.tools.match.model import Model, tracks
from otgm.tools.match.saved import chosen_model
from otgm.tools.match.trained_runs import find_run

_Answer = tuple[pd.DataFrame, Image.Image, str]
_PAIR_COLUMNS = ["source", "target", "source_keypoints", "target_keypoints"]
_REMEMBERED_IMAGES = 256


def _read_points(path: Path) -> np.ndarray:
    table = read_table(path, ["x", "y"])
    return np.column_stack([parse_numbers(table[axis].items(), path, axis) for axis in "xy"])


def _partners(model: Model, graphs: Sequence[Graphs], points: Sequence[np.ndarray]) -> pd.DataFrame:
    matching, confidence = model.match(*graphs)
    partners = np.where(matching[:, None] >= 0, points[1][matching], np.nan)
    table = pd.DataFrame({"source": range(len(matching)), "target": matching})
    table[["source_x", "source_y", "target_x", "target_y"]] = np.hstack([points[0], partners])
    table["confidence"], table["name"] = confidence.astype(float).round(3), model.named(graphs[0])[0]
    return table


def _pair(model: Model, graphs: list[Graphs], points: list[np.ndarray], panels: list[Panel]) -> _Answer:
    table = _partners(model, graphs, points)
    matching = table["target"].to_numpy()
    return table, draw_pair(panels, matching), f"Matched {(matching >= 0).sum()} of {len(matching)} keypoints"


def _tracks(model: Model, graphs: list[Graphs], points: list[np.ndarray], panels: list[Panel]) -> _Answer:
    table = tracks(model, graphs).astype({"confidence": float}).round(3)
    table[["x", "y"]] = np.concatenate(points)
    picture = draw_tracks(panels, [own.to_numpy() for _, own in table.groupby("image")["track"]])
    placed = table["track"][table["track"] >= 0]
    return table, picture, f"Put {len(placed)} of {len(table)} keypoints into {placed.nunique()} tracks"


def chosen_run(arguments: Namespace) -> Path | None:
    """A method may be named by its file, as `otgm run` takes it."""
    method = arguments.method
    if method and method.endswith(".py"):
        method = Path(method).stem
    return arguments.run and find_run(arguments.run, method, arguments.dataset, arguments.experiment)


def _model(arguments: Namespace) -> Model:
    code = arguments.code or (arguments.method if str(arguments.method).endswith(".py") else None)
    return chosen_model(chosen_run(arguments), arguments.model, arguments.backbone, arguments.weights, code)


def _print_notes(model: Model, doubts: list[warnings.WarningMessage]) -> None:
    for note in dict.fromkeys([*model.notes, *(str(doubt.message) for doubt in doubts)]):
        print(f"otgm: note: {note}", file=sys.stderr)


def match_listed_pairs(arguments: Namespace) -> int:
    """A pair that can't be read is named and skipped, and the status is then 1."""
    listing, file = arguments.pairs, arguments.file
    if arguments.images or arguments.keypoints or arguments.tracks:
        raise OtgmError("--pairs lists the images and their keypoints, so give no others, and no --tracks.")
    pairs = read_table(listing, _PAIR_COLUMNS)
    paths = pairs.map(lambda written: listing.parent / image_path(written))
    if file.resolve() in {path.resolve() for path in [listing, *paths.to_numpy().ravel()]}:
        raise OtgmError(f"Writing {file} would overwrite an input. Choose another --out FILE.csv.")
    model, tables = _model(arguments), []

    @lru_cache(_REMEMBERED_IMAGES)
    def seen(image: Path, keypoints: Path) -> tuple[Graphs, np.ndarray]:
        points = _read_points(keypoints)
        return model.see(image, points, str(image)), points

    with warnings.catch_warnings(record=True) as doubts:
        for line, source, target, source_points, target_points in tqdm(
            list(paths.itertuples()), "Matching", unit="pair", leave=False, disable=None
        ):
            try:
                first, first_points = seen(source, source_points)
                second, second_points = seen(target, target_points)
            except OtgmError as error:
                tqdm.write(f"otgm: skipped line {line} of {listing}: {error}", sys.stderr)
                continue
            table = _partners(model, [first, second], [first_points, second_points])
            table.insert(0, "source_image", str(pairs.at[line, "source"]))
            table.insert(1, "target_image", str(pairs.at[line, "target"]))
            tables.append(table)
    _print_notes(model, doubts)
    if not tables:
        raise OtgmError(f"No pair of {listing} could be read.")
    write_text(file, csv_table(pd.concat(tables)))
    used = f"Weights: {model.origin}\n" if model.origin else ""
    print(f"{used}Matched {len(tables):,} of {counted(len(pairs), 'pair')}: {file}")
    return int(len(tables) < len(pairs))


def match_files(arguments: Namespace) -> str:
    images, keypoints, file = arguments.images, arguments.keypoints, arguments.file
    if not images:
        raise OtgmError("Give images and their --keypoints, or --pairs.")
    picture = file.with_suffix(".png")
    if len(images) != len(keypoints):
        raise OtgmError(
            f"There are {len(images)} images and {len(keypoints)} keypoint files. Give one for each."
        )
    if {file.resolve(), picture.resolve()} & {
        path.resolve() for path in images + keypoints
    } or file == picture:
        raise OtgmError(
            f"Writing {file} and {picture} would overwrite a file. Choose another --out FILE.csv."
        )
    points, model = list(map(_read_points, keypoints)), _model(arguments)
    as_pair = len(images) == 2 and not arguments.tracks
    graphs: list[Graphs] = []
    panels: list[Panel] = []
    with warnings.catch_warnings(record=True) as doubts:
        for path, own, side in zip(images, points, ("source", "target") if as_pair else images, strict=True):
            image = open_rgb(path)
            graphs.append(model.see(image, own, str(side)))
            if len(panels) < MOST_TILES:
                panels.append(shrunk(image, own))
    _print_notes(model, doubts)
    table, drawing, summary = (_pair if as_pair else _tracks)(model, graphs, points, panels)
    if not as_pair:
        table["image"] = [str(images[number]) for number in table["image"]]
    write_text(file, csv_table(table))
    with replacing(picture) as partial:
        drawing.save(partial)
    used = f"Weights: {model.origin}\n" if model.origin else ""
    return f"{used}{summary}: {file}, {picture}"

"""`otgm match`: two images and two keypoint files in, a matching and a picture out."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from otgm.data.images import open_rgb
from otgm.data.user_csv import parse_numbers, read_table
from otgm.errors import OtgmError
from otgm.stages.inference import Model
from otgm.store.files import replacing, write_text

PICTURE_HEIGHT = 480


def _read_points(path: Path) -> np.ndarray:
    table = read_table(path, ["x", "y"])
    return np.column_stack([parse_numbers(table[axis].items(), path, axis) for axis in "xy"])


def _drawn(images: list[Image.Image], points: list[np.ndarray], matching: np.ndarray) -> Image.Image:
    widths = [max(1, round(image.width * PICTURE_HEIGHT / image.height)) for image in images]
    canvas, placed = Image.new("RGB", (sum(widths), PICTURE_HEIGHT)), []
    for image, own, width, left in zip(images, points, widths, (0, widths[0]), strict=True):
        canvas.paste(image.resize((width, PICTURE_HEIGHT)), (left, 0))
        placed.append(own * PICTURE_HEIGHT / image.height + (left, 0))
    pen = ImageDraw.Draw(canvas)
    for source, target in enumerate(matching):
        if target >= 0:
            colour = f"hsv({360 * source // len(matching)}, 100%, 100%)"
            pen.line([*placed[0][source], *placed[1][target]], colour, 2)
    for point in np.concatenate(placed):
        pen.ellipse([*(point - 4), *(point + 4)], "white", "black")
    return canvas


def match_files(
    images: list[Path],
    keypoints: list[Path],
    file: Path,
    run: Path | None,
    backbone: str,
    weights: Path | None,
) -> str:
    picture = file.with_suffix(".png")
    if {file.resolve(), picture.resolve()} & {
        path.resolve() for path in images + keypoints
    } or file == picture:
        raise OtgmError(
            f"Writing {file} and {picture} would overwrite a file. Choose another --out FILE.csv."
        )
    pictures, points = list(map(open_rgb, images)), list(map(_read_points, keypoints))
    model = Model.load(run, backbone, weights)
    for note in model.notes:
        print(f"otgm: note: {note}", file=sys.stderr)
    matching, confidence = model.match(
        model.see(pictures[0], points[0], "source"), model.see(pictures[1], points[1], "target")
    )
    partners = np.where(matching[:, None] >= 0, points[1][matching], np.nan)
    table = pd.DataFrame({"source": range(len(matching)), "target": matching})
    table[["source_x", "source_y", "target_x", "target_y"]] = np.hstack([points[0], partners])
    table["confidence"] = confidence.round(3)
    write_text(file, table.to_csv(index=False))
    with replacing(picture) as partial:
        _drawn(pictures, points, matching).save(partial)
    return f"Matched {(matching >= 0).sum()} of {len(matching)} keypoints: {file}, {picture}"

"""`otgm match`: two images and two keypoint files in, a matching and a picture out."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from otgm.data.images import open_rgb
from otgm.data.user_csv import parse_numbers, read_table
from otgm.errors import OtgmError
from otgm.stages.inference import Model
from otgm.store.files import replacing, write_text

PANEL = (1440, 480)  # the largest width and height at which an image is drawn


def _read_points(path: Path) -> np.ndarray:
    table = read_table(path, ["x", "y"])
    return np.column_stack([parse_numbers(table[axis].items(), path, axis) for axis in "xy"])


def _drawn(images: list[Image.Image], points: list[np.ndarray], matching: np.ndarray) -> Image.Image:
    scales = [np.divide(PANEL, image.size).min() for image in images]
    panels = [
        image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
        for image, scale in zip(images, scales, strict=True)
    ]
    canvas, placed = Image.new("RGB", (panels[0].width + panels[1].width, PANEL[1])), []
    for panel, own, scale, left in zip(panels, points, scales, (0, panels[0].width), strict=True):
        canvas.paste(panel, corner := (left, (PANEL[1] - panel.height) // 2))
        placed.append(own * scale + corner)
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
    with warnings.catch_warnings(record=True) as doubts:
        source, target = map(model.see, pictures, points, ("source", "target"))
    for note in (*model.notes, *(doubt.message for doubt in doubts)):
        print(f"otgm: note: {note}", file=sys.stderr)
    matching, confidence = model.match(source, target)
    partners = np.where(matching[:, None] >= 0, points[1][matching], np.nan)
    table = pd.DataFrame({"source": range(len(matching)), "target": matching})
    table[["source_x", "source_y", "target_x", "target_y"]] = np.hstack([points[0], partners])
    table["confidence"] = confidence.round(3)
    write_text(file, table.to_csv(index=False))
    with replacing(picture) as partial:
        _drawn(pictures, points, matching).save(partial)
    return f"Matched {(matching >= 0).sum()} of {len(matching)} keypoints: {file}, {picture}"

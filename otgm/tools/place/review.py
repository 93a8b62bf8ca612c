"""The page on which a person checks placed keypoints, and the choice of images to label next."""

import base64
import heapq
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from otgm.data.images import open_rgb
from otgm.data.landmarks import evenly
from otgm.errors import OtgmError
from otgm.evaluation.mention import as_typed
from otgm.placement.scoring import pck_radius
from otgm.placement.views import as_complex
from otgm.report.page import templates_in
from otgm.tools.place.output import Output
from otgm.tools.place.placer import Placed
from otgm.tools.place.references import References

SHOWN_IMAGES, CLOSE_UPS, SHOWN_REFERENCES = 60, 6, 4
NEXT, CANDIDATES = 5, 50
DOUBTFUL = 0.5
OVERVIEW, CLOSE_UP = 560, 150  # pixels on the page


def label_next(placed: Sequence[Placed]) -> list[Placed]:
    """Doubtful images whose keypoints lie differently, since near-copies would all teach the same."""
    doubts = {
        number: 1 - np.nanmean(each.confidence) for number, each in enumerate(placed) if not each.is_labelled
    }
    candidates = heapq.nlargest(CANDIDATES, doubts, key=doubts.__getitem__)
    shapes = np.array(
        [np.nan_to_num(placed[number].points / placed[number].size).ravel() for number in candidates]
    )
    doubt, novelty = np.array([doubts[number] for number in candidates]), np.ones(len(candidates))
    chosen: list[int] = []
    while len(chosen) < min(NEXT, len(candidates)):
        worth = doubt * novelty
        worth[chosen] = -1
        chosen.append(int(worth.argmax()))
        distances = np.linalg.norm(shapes - shapes[chosen[-1]], axis=1)
        novelty = np.minimum(novelty, distances / (np.median(distances) or 1))
    return [placed[candidates[place]] for place in chosen]


def _embedded(image: Image.Image) -> str:
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(stream.getvalue()).decode()


def _overview(
    image: Image.Image, names: list[str], points: np.ndarray, confidence: np.ndarray
) -> dict[str, Any]:
    small = image.copy()
    small.thumbnail((OVERVIEW, OVERVIEW))
    marks = []
    for number, (name, point, own) in enumerate(
        zip(names, points / image.size * 100, confidence, strict=True), 1
    ):
        if np.isfinite(point).all():
            marks.append(
                {
                    "number": number,
                    "name": name,
                    "left": point[0],
                    "top": point[1],
                    "doubtful": own < DOUBTFUL,
                }
            )
    return {"picture": _embedded(small), "marks": marks}


def _close_ups(image: Image.Image, names: list[str], placed: Placed) -> list[dict[str, Any]]:
    reach = max(2.5 * pck_radius(as_complex(placed.points)), 20)
    shown = []
    for number in np.argsort(placed.confidence)[: min(CLOSE_UPS, np.isfinite(placed.confidence).sum())]:
        (x, y), confidence = placed.points[number], placed.confidence[number]
        box = x - reach, y - reach, x + reach, y + reach
        crop = image.transform(
            (2 * CLOSE_UP,) * 2, Image.Transform.EXTENT, box, Image.Resampling.BICUBIC
        ).reduce(2)
        about = {"number": number + 1, "name": names[number], "x": x, "y": y, "confidence": confidence}
        shown.append(about | {"picture": _embedded(crop), "doubtful": confidence < DOUBTFUL})
    return shown


def _card(placed: Placed, output: Output) -> dict[str, Any]:
    card = {"image": output.path_of(placed), "least": np.nanmin(placed.confidence), "overview": None}
    try:
        image = open_rgb(placed.image)
    except OtgmError:  # it has gone since it was placed
        return card
    overview = _overview(image, output.names, placed.points, placed.confidence)
    return card | {"overview": overview, "close_ups": _close_ups(image, output.names, placed)}


def review_page(
    output: Output, written: str, references: References | None, errors: pd.DataFrame, notes: list[str]
) -> str:
    """`written` is the hash of the output file, by which a later call knows that nobody has edited it."""
    placed = [each for each in output.placed if not each.is_labelled]
    least_sure = heapq.nsmallest(SHOWN_IMAGES, placed, key=lambda each: np.nanmin(each.confidence))
    labelled = []
    if references:
        for number in evenly(range(len(references.images)), SHOWN_REFERENCES):
            sure = np.ones(len(references.names))
            overview = _overview(
                references.pictures[number](), references.names, references.points[number], sure
            )
            labelled.append({"image": Path(references.images[number]).name, "overview": overview})
    template = templates_in(Path(__file__).parent, as_typed).get_template("review.html.j2")
    return template.render(
        file=output.file.name,
        written=written,
        count=len(placed),
        points=sum(np.isfinite(each.confidence).sum() for each in placed),
        doubtful=sum((each.confidence < DOUBTFUL).sum() for each in placed),
        notes=notes,
        labelled=labelled,
        errors=errors.reset_index().to_dict("records") if errors["count"].any() else [],
        label_next=list(map(output.path_of, label_next(placed))),
        cards=[_card(each, output) for each in least_sure],
    )

"""`otgm audit`: write a set's suspect labels, and the pictures that it holds twice."""

from pathlib import Path

import numpy as np
import pandas as pd

from otgm.config.loading import placement_backbone
from otgm.config.schema import Config
from otgm.data.batches import ImageStore, cached_maps
from otgm.data.collection import Collection
from otgm.data.cropping import from_frame
from otgm.data.duplicates import repeated_pictures
from otgm.data.prepared import BOX_COLUMNS
from otgm.data.videos import find_videos
from otgm.errors import OtgmError
from otgm.escaping import csv_table
from otgm.files import read_json, replacing, write_text
from otgm.helpers import counted
from otgm.placement import Setup
from otgm.report.contact_sheet import contact_sheet
from otgm.report.pictures import legible
from otgm.tools.audit.placed import ranked_by_placement
from otgm.tools.audit.suspects import ranked_annotations, read_annotations, read_objects
from otgm.tools.one_dataset import OneDataset

SHOWN, PRINTED = 24, 15
COLUMNS = ["image", "keypoint", "trust", "category", "split", "name", "x", "y", "suggested_x", "suggested_y"]
COLUMNS += ["expected"]
_BY_PLACEMENT = "Each was held against where a placer puts its keypoint without seeing that object."
_BY_LIKENESS = (
    "These objects are too few or too varied to place keypoints on exactly, so each label was held against "
    "its likes on other objects. That finds swaps and gross slips, and not a few pixels."
)


def _in_image_pixels(table: pd.DataFrame, *prefixes: str) -> pd.DataFrame:
    """A prepared set's positions are in the frames of its crops."""
    table, boxes = table.copy(), table[list(BOX_COLUMNS)].to_numpy(float)
    for prefix in prefixes:
        axes = [f"{prefix}x", f"{prefix}y"]
        table[axes] = from_frame(table[axes].to_numpy(), boxes)
    return table


def ranked_labels(
    data: OneDataset, annotations: pd.DataFrame, collection: Collection
) -> tuple[pd.DataFrame, float, str]:
    """In the images' pixels, most suspect first; the trust below which one looks wrong; and the way."""
    backbone = placement_backbone(data.config)
    setup = Setup(0, str(backbone.name), backbone.weights)
    ranked = ranked_by_placement(_in_image_pixels(annotations, ""), collection.picture, setup)
    if ranked is not None:
        return ranked, 0.5, _BY_PLACEMENT
    ranked = ranked_annotations(annotations, ImageStore(cached_maps(data.features())))
    return _in_image_pixels(ranked, "", "suggested_"), 0.01, _BY_LIKENESS


def _verdict(ranked: pd.DataFrame, limit: float, repeats: pd.DataFrame) -> str:
    wrong, labels = ranked[ranked["trust"] < limit], counted(len(ranked), "label")
    if len(wrong):
        verb = "looks" if len(wrong) == 1 else "look"
        images = counted(wrong["image"].nunique(), "image")
        verdict = f"Verdict: {len(wrong):,} of {labels} {verb} wrong, in {images}."
    else:
        verdict = f"Verdict: none of {labels} stands out as wrong."
    crossing = repeats["crosses_split"].sum()
    return f"{verdict} Pictures held twice: {len(repeats)}; in both train and test: {crossing}."


def _remarks(prepared: Path) -> list[str]:
    summary = read_json(prepared / "summary.json")
    dropped = [f"{why}: {count:,}" for why, count in summary["dropped"].items() if "pairs" not in why]
    return [*summary["notes"], *([f"Left out of the audit: {'; '.join(dropped)}."] if dropped else [])]


def audit(config: Config, file: Path) -> str:
    sheet, repeats_file = file.with_suffix(".png"), file.with_name(f"{file.stem}-duplicates.csv")
    data = OneDataset(config, paired=False)
    holds_labels = data.table in (file.resolve(), repeats_file.resolve()) or file.name.casefold().startswith(
        "collecteddata"
    )
    if file.suffix.lower() != ".csv" or holds_labels:
        raise OtgmError(f"--out must be a .csv file other than the data set's table, and is {file}.")
    with data.locked():
        prepared, collection = data.prepared(), data.collection()
        objects, remarks = read_objects(prepared), _remarks(prepared)
        ranked, limit, way = ranked_labels(data, read_annotations(prepared), collection)
        is_filmed = bool(find_videos(sorted(set(objects["image"])), collection.videos, collection.picture))
        repeats = repeated_pictures(objects, np.load(prepared / "crops.npy", mmap_mode="r"), is_filmed)
    verdict = _verdict(ranked, limit, repeats)
    figure = legible(contact_sheet(ranked, SHOWN, collection.picture, verdict))

    rows = ranked[COLUMNS].round(dict.fromkeys(["x", "y", "suggested_x", "suggested_y"], 2))
    rows["trust"] = [float(f"{trust:.4g}") for trust in rows["trust"]]
    write_text(file, csv_table(rows))
    write_text(repeats_file, csv_table(repeats))
    with replacing(sheet) as partial:
        figure.savefig(partial)
    worst = rows.head(PRINTED).drop(columns=["category", "split", "name"])
    lines = [
        verdict,
        way,
        *remarks,
        "\nMost suspect labels (a low trust is a reason to look, and no proof):",
        worst.to_string(index=False, formatters={"trust": "{:.2g}".format}),
        *(["\nPictures held twice:", repeats.head(PRINTED).to_string(index=False)] if len(repeats) else []),
        f"\nWrote {file}, {repeats_file} and close-ups in {sheet}.",
    ]
    return "\n".join(lines)

"""`otgm audit`: rank a set's annotations by suspicion, and list the pictures that it holds twice."""

from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import torch

from otgm.api import Annotations, FeatureMaps
from otgm.cli.in_process import prepared_folders
from otgm.config.loading import selected
from otgm.config.schema import Config
from otgm.data.batches import ImageStore, cached_maps
from otgm.data.duplicates import repeated_pictures
from otgm.data.images import from_frame
from otgm.data.prepared import BOX_COLUMNS
from otgm.errors import OtgmError
from otgm.methods.trust import judge
from otgm.reporting.rendering.contact_sheet import contact_sheet
from otgm.store.escaping import csv_text
from otgm.store.files import read_json, replacing, write_text

SHOWN = 24
COLUMNS = ["image", "keypoint", "trust", "category", "split", "name", "x", "y", "suggested_x", "suggested_y"]


def _relative_trust(table: pd.DataFrame, evidence: np.ndarray) -> pd.Series:
    """Where errors are rare, low trust mostly marks a vague keypoint or an odd pose. So the logarithm is
    standardised for each keypoint name, and damped in objects whose keypoints all score low."""
    names = [table["category"], table["keypoint"]]
    score = pd.Series(np.log(evidence + 1e-12), table.index)
    score -= score.groupby(names).transform("median")
    score = (score / (score.abs().groupby(names).transform("mean") + 0.1)).clip(upper=0)
    return np.exp(score / (1 - score.groupby(table["object"]).transform("median")))


def _ranked(prepared: Path, objects: pd.DataFrame, store: ImageStore) -> pd.DataFrame:
    """Every annotation with its object's columns, its trust and its likeliest place, most suspect first."""
    table = pd.read_csv(prepared / "annotations.csv", dtype={"keypoint": str}, keep_default_na=False)
    table = table.sort_values("object", kind="stable").join(objects, on="object")
    annotations = Annotations(
        points=torch.tensor(table[["x", "y"]].to_numpy(np.float32)),
        labels=torch.tensor(pd.factorize(table["keypoint"])[0]),
        offsets=torch.tensor(np.searchsorted(table["object"], np.arange(len(objects) + 1))),
        category=torch.tensor(pd.factorize(objects["category"])[0]),
        images=lambda rows: store.images(rows.numpy()),
    )
    verdict = judge(annotations, lambda maps: cast(FeatureMaps, maps))
    table["trust"] = _relative_trust(table, (verdict.trust * verdict.support).numpy())
    table[["likely_x", "likely_y"]] = verdict.points.numpy()
    return table.sort_values("trust", kind="stable")


def _in_image_pixels(ranked: pd.DataFrame) -> pd.DataFrame:
    """The rows of audit.csv. The ranking's positions are in the frames of the crops."""
    rows, boxes = ranked.copy(), ranked[list(BOX_COLUMNS)].to_numpy(float)
    for source, target in ("", ""), ("likely_", "suggested_"):
        points = from_frame(ranked[[f"{source}x", f"{source}y"]].to_numpy(), boxes)
        rows[[f"{target}x", f"{target}y"]] = points.round(2)
    return rows.assign(trust=[float(f"{trust:.4g}") for trust in rows["trust"]])[COLUMNS]


def _remarks(prepared: Path) -> list[str]:
    summary = read_json(prepared / "summary.json")
    dropped = [f"{why}: {count:,}" for why, count in summary["dropped"].items() if "pairs" not in why]
    return [*summary["notes"], *([f"Left out of the audit: {'; '.join(dropped)}."] if dropped else [])]


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    safe = table.map(lambda value: csv_text(value) if isinstance(value, str) else value)
    write_text(path, safe.to_csv(index=False))


def audit(config: Config, file: Path) -> str:
    sheet, repeats_file = file.with_suffix(".png"), file.with_name(f"{file.stem}-duplicates.csv")
    table = config.datasets[selected("data set", config.select.datasets, config.datasets)[0]].table
    if file.suffix.lower() != ".csv" or table in (file.resolve(), repeats_file.resolve()):
        raise OtgmError(f"--out must be a .csv file other than the data set's table, and is {file}.")
    folders = prepared_folders(config, for_audit=True)
    objects = pd.read_csv(folders["prepare"] / "objects.csv", dtype=str, keep_default_na=False)
    crops = np.load(folders["prepare"] / "crops.npy", mmap_mode="r")
    ranked = _ranked(folders["prepare"], objects, ImageStore(cached_maps(folders["features"])))
    repeats = repeated_pictures(objects, crops)

    _write_csv(rows := _in_image_pixels(ranked), file)
    _write_csv(repeats, repeats_file)
    with replacing(sheet) as partial:
        contact_sheet(ranked.head(SHOWN), crops).savefig(partial)
    lines = [
        *_remarks(folders["prepare"]),
        "Most suspect annotations (a low trust is a reason to look, and no proof):",
        rows.head(15)
        .drop(columns=["category", "split", "name"])
        .to_string(index=False, formatters={"trust": "{:.2g}".format}),
        f"\nPictures held twice: {len(repeats)}; in both train and test: {repeats['crosses_split'].sum()}.",
        *([repeats.head(20).to_string(index=False)] if len(repeats) else []),
        f"\nWrote {file}, {repeats_file} and {sheet}.",
    ]
    return "\n".join(lines)

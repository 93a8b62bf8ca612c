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
from otgm.data.cropping import from_frame
from otgm.data.duplicates import repeated_pictures
from otgm.data.prepared import BOX_COLUMNS
from otgm.errors import OtgmError
from otgm.methods.trust import judge
from otgm.reporting.rendering.contact_sheet import contact_sheet
from otgm.reporting.rendering.fonts import legible
from otgm.stages.swaps import swaps
from otgm.store.escaping import csv_table
from otgm.store.files import read_json, replacing, write_text

SHOWN = 24
COLUMNS = ["image", "keypoint", "trust", "category", "split", "name", "x", "y", "suggested_x", "suggested_y"]
COLUMNS += ["expected"]


def _relative_trust(table: pd.DataFrame, evidence: np.ndarray) -> pd.Series:
    """Where errors are rare, low trust mostly marks a vague keypoint or an odd pose. So the logarithm is
    standardised for each keypoint name, and damped in objects whose keypoints all score low."""
    names = [table["category"], table["keypoint"]]
    score = pd.Series(np.log(evidence + 1e-12), table.index)
    score -= score.groupby(names).transform("median")
    score = (score / (score.abs().groupby(names).transform("mean") + 0.1)).clip(upper=0)
    return np.exp(score / (1 - score.groupby(table["object"]).transform("median")))


def _with_swaps(table: pd.DataFrame, store: ImageStore) -> pd.DataFrame:
    """A swapped keypoint belongs where the one with its expected name lies."""
    table = table.join(swaps(table, store))
    places = table.set_index(["object", "keypoint"])[["x", "y"]]
    others = places.reindex(pd.MultiIndex.from_frame(table[["object", "expected"]])).to_numpy()
    table[["likely_x", "likely_y"]] = np.where(np.isnan(others), table[["likely_x", "likely_y"]], others)
    return table.assign(trust=np.minimum(table["trust"], table["kept"]))


def _read_objects(prepared: Path) -> pd.DataFrame:
    return pd.read_csv(prepared / "objects.csv", dtype=str, keep_default_na=False)


def read_annotations(prepared: Path) -> pd.DataFrame:
    """Every annotation with its object's columns, in the order of the objects."""
    table = pd.read_csv(prepared / "annotations.csv", dtype={"keypoint": str}, keep_default_na=False)
    return table.sort_values("object", kind="stable").join(_read_objects(prepared), on="object")


def ranked_annotations(table: pd.DataFrame, store: ImageStore) -> pd.DataFrame:
    """With their trust, likeliest place and expected name, most suspect first."""
    objects = table.drop_duplicates("object")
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
    return _with_swaps(table, store).sort_values("trust", kind="stable")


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


def audit(config: Config, file: Path) -> str:
    sheet, repeats_file = file.with_suffix(".png"), file.with_name(f"{file.stem}-duplicates.csv")
    table = config.datasets[selected("data set", config.select.datasets, config.datasets)[0]].table
    if file.suffix.lower() != ".csv" or table in (file.resolve(), repeats_file.resolve()):
        raise OtgmError(f"--out must be a .csv file other than the data set's table, and is {file}.")
    folders = prepared_folders(config, for_audit=True)
    crops = np.load(folders["prepare"] / "crops.npy", mmap_mode="r")
    ranked = ranked_annotations(
        read_annotations(folders["prepare"]), ImageStore(cached_maps(folders["features"]))
    )
    repeats = repeated_pictures(_read_objects(folders["prepare"]), crops)

    write_text(file, csv_table(rows := _in_image_pixels(ranked)))
    write_text(repeats_file, csv_table(repeats))
    with replacing(sheet) as partial:
        legible(contact_sheet(ranked.head(SHOWN), crops)).savefig(partial)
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

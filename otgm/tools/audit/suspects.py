"""A prepared set's annotations, ranked by how little the other objects bear them out."""

from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import torch

from otgm.api import Annotations, FeatureMaps
from otgm.data.batches import ImageStore
from otgm.data.prepared import read_text_table
from otgm.methods.trust import judge
from otgm.tools.audit.swaps import swaps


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
    table[["suggested_x", "suggested_y"]] = np.where(
        np.isnan(others), table[["suggested_x", "suggested_y"]], others
    )
    return table.assign(trust=np.minimum(table["trust"], table["kept"]))


def read_objects(prepared: Path) -> pd.DataFrame:
    return read_text_table(prepared / "objects.csv")


def read_annotations(prepared: Path) -> pd.DataFrame:
    """Every annotation with its object's columns, in the order of the objects."""
    table = read_text_table(prepared / "annotations.csv", numbers=("object", "x", "y"))
    return table.sort_values("object", kind="stable").join(read_objects(prepared), on="object")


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
    table[["suggested_x", "suggested_y"]] = verdict.points.numpy()
    return _with_swaps(table, store).sort_values("trust", kind="stable")

"""The names of the frozen pairs' points. Methods must not see them, so they are found again by position."""

from collections import defaultdict

import numpy as np
import pandas as pd

from otgm.evaluation.pair_lists import PairList

OUTLIER = "(outlier)"


def _places(objects: np.ndarray, points: np.ndarray) -> list[tuple[int, float, float]]:
    return list(zip(objects.tolist(), *points.astype(np.float32).T.tolist(), strict=True))


def keypoint_names(pairs: PairList) -> tuple[list[tuple[str, str]], np.ndarray]:
    """The distinct classes and names, and for each of the K source points its position among them.

    Two keypoints may lie on one spot. Their partners tell them apart, or else they share both names.
    """
    annotations = pd.read_csv(
        pairs.folder / "annotations.csv", dtype={"keypoint": str}, keep_default_na=False
    )
    names_at = defaultdict(set)
    annotated = _places(annotations["object"].to_numpy(), annotations[["x", "y"]].to_numpy())
    for place, name in zip(annotated, annotations["keypoint"], strict=True):
        names_at[place].add(name)

    frozen, truth = pairs.frozen, pairs.truth
    pair = np.repeat(np.arange(len(frozen.source)), np.diff(frozen.offsets))
    sources = _places(frozen.source[pair], frozen.source_points)
    partners = _places(frozen.target[pair], frozen.target_points[frozen.target_offsets[pair] + truth.clip(0)])
    numbers: dict[tuple[str, str], int] = {}
    of_point = []
    for category, source, partner, paired in zip(
        pairs.table["category"].to_numpy()[pair], sources, partners, truth >= 0, strict=True
    ):
        names = names_at[source] & names_at[partner] if paired else names_at[source]
        of_point.append(numbers.setdefault((category, " or ".join(sorted(names)) or OUTLIER), len(numbers)))
    return list(numbers), np.array(of_point)

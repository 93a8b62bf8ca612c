"""Placed keypoints against their labels: errors, scores, and `placement.csv`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from otgm.data.landmarks import LandmarkSet
from otgm.data.user_csv import numbers_or_nan
from otgm.escaping import csv_rows
from otgm.evaluation.metrics import DIGITS
from otgm.placement.scoring import object_size, pck_radius
from otgm.stored_runs.cells import Cell, over_seeds
from otgm.stored_runs.records import Record

COLUMNS = [
    *("experiment", "dataset", "method", "references", "seed", "group", "mean_error", "median_error", "pck"),
    *("auroc", "keypoints", "object_size", "split", "pairs_hash", "backbone", "run"),
]


@dataclass(frozen=True)
class Errors:
    """Of one seed and number of references. Each is (test images, keypoints), with NaN if not scored."""

    pixels: np.ndarray
    hits: np.ndarray  # 100 within the PCK radius, and 0 beyond it
    confidence: np.ndarray

    def values(self, metric: str) -> np.ndarray:
        return self.hits if metric == "pck" else self.pixels

    def scores(self, keypoints: slice = slice(None)) -> dict[str, float]:
        scored = np.isfinite(self.pixels[:, keypoints])
        pixels, hits, confidence = (
            each[:, keypoints][scored] for each in (self.pixels, self.hits, self.confidence)
        )
        if not len(pixels):
            return {}
        can_rank = np.ptp(hits) > 0 and np.isfinite(confidence).all()
        return {
            "mean_error": pixels.mean(),
            "median_error": float(np.median(pixels)),
            "pck": hits.mean(),
            "auroc": roc_auc_score(hits > 0, confidence) if can_rank else np.nan,
            "keypoints": len(pixels),
        }


@dataclass(frozen=True)
class Placed:
    """One method on one data set, with all its seeds."""

    out: Path
    planned: list[Cell]

    @property
    def cell(self) -> Cell:
        return self.planned[0]

    @property
    def done(self) -> list[Cell]:
        return sorted((cell for cell in self.planned if cell.problem is None), key=lambda cell: cell.seed)

    @cached_property
    def data(self) -> LandmarkSet:
        return LandmarkSet.load(self.out / self.done[0].folders["landmarks"])

    @cached_property
    def test_hash(self) -> str:
        """The committed run holds no labels, and states it."""
        record = Record.load(self.out / self.done[0].folders["landmarks"])
        return record.facts.get("test_hash") or self.data.test_hash

    @cached_property
    def truth(self) -> np.ndarray:
        """(test images, keypoints), as x + iy."""
        return np.asarray(self.data.points[self.data.pool :].reshape(-1, len(self.data.names), 2) @ [1, 1j])

    @cached_property
    def backbone(self) -> str:
        """Empty for a method that has none."""
        uses = self.done and Record.load(self.out / self.done[0].folders["place"]).facts["uses_backbone"]
        return self.done[0].backbone if uses else ""

    @cached_property
    def errors(self) -> dict[int, dict[int, Errors]]:
        """By the number of references, and by seed."""
        found: dict[int, dict[int, Errors]] = {}
        for cell in self.done:
            with np.load(self.out / cell.folders["place"] / "placed.npz") as stored:
                for count, placed in stored.items():
                    pixels = np.abs(placed[..., :2] @ [1, 1j] - self.truth)
                    radius = np.array([[pck_radius(own)] for own in self.truth])
                    hits = np.where(np.isnan(pixels), np.nan, 100.0 * (pixels <= radius))
                    if np.isfinite(pixels).any():
                        found.setdefault(int(count), {})[cell.seed] = Errors(pixels, hits, placed[..., 2])
        return found

    def over_seeds(self, references: int, metric: str) -> np.ndarray:
        return np.array([errors.scores()[metric] for errors in self.errors.get(references, {}).values()])


def results_of(out: Path, cells: Sequence[Cell]) -> list[Placed]:
    return [Placed(out, planned) for planned in over_seeds(cells)]


def _lines(result: Placed) -> Iterator[dict[str, Any]]:
    if not result.errors:
        return
    about = {
        "experiment": result.cell.experiment,
        "dataset": result.cell.dataset,
        "method": result.cell.label,
        "object_size": np.mean([object_size(own) for own in result.truth]),
        "split": "test" if result.cell.fold is None else "validation",
        "pairs_hash": result.test_hash,
        "backbone": result.backbone,
    }
    groups = {"all": slice(None)}
    for place, name in enumerate(result.data.names):
        groups[f"keypoint {name}"] = slice(place, place + 1)
    runs = {cell.seed: cell.folders["place"] for cell in result.done}
    for references, seeds in result.errors.items():
        for seed, errors in seeds.items():
            for group, keypoints in groups.items():
                scores = errors.scores(keypoints)
                if scores:
                    yield (
                        about
                        | scores
                        | {"references": references, "seed": seed, "group": group, "run": runs[seed]}
                    )


def frame_of(results: Sequence[Placed]) -> pd.DataFrame:
    return pd.DataFrame([line for result in results for line in _lines(result)], columns=COLUMNS)


def as_csv(results: Sequence[Placed]) -> str:
    scores = frame_of(results).round(DIGITS).astype(object)
    return csv_rows([COLUMNS, *scores.where(scores.notna(), None).itertuples(index=False)])


def gated_lines(lines: pd.DataFrame, path: Path) -> Iterator[pd.DataFrame]:
    """PCK stays at 100 while a small error triples, so the gate also holds the mean error, as points:

    exactness = 10 · log₂(object size / mean error), which falls by 10 when the error doubles.
    Both stand in the column `pck`.
    """
    overall = lines[lines["measure"].str.casefold() == "all"]
    error, size = (numbers_or_nan(overall, column, path) for column in ("mean_error", "object_size"))
    exactness = (10 * np.log2(size.clip(lower=1) / error.clip(lower=1e-9))).clip(-100, 100)
    yield overall.assign(measure="pck")
    yield overall.assign(measure="exactness", pck=exactness.map("{:.4f}".format))

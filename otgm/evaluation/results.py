"""Per-pair scores of the matching runs, and their averages over classes and groups."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from otgm.data.prepared import DIFFICULTIES
from otgm.store.cells import Cell, over_seeds
from otgm.store.files import read_json

SUMMARY_GROUPS = ("all", *DIFFICULTIES)


@dataclass(frozen=True)
class Group:
    """G frozen pairs. Their score is the mean, over the classes present, of a weighted mean of pairs."""

    rows: np.ndarray  # (G,) positions among the frozen pairs
    classes: np.ndarray  # (G,) integer, from 0 with no gaps
    weights: np.ndarray  # (G,) within a class
    images: np.ndarray  # (G, 2) integer

    def score(self, accuracy: np.ndarray) -> np.ndarray:
        """(..., P) accuracy of every frozen pair -> (...)."""
        totals = np.bincount(self.classes, self.weights)
        return accuracy[..., self.rows] @ (self.weights / totals[self.classes] / len(totals))


@dataclass(frozen=True)
class PairList:
    """The frozen test pairs of one prepared data set."""

    summary: dict[str, Any]
    table: pd.DataFrame  # pairs.csv, as text
    images: np.ndarray  # (P, 2) integer; two objects cut from one image share its number
    keypoints: np.ndarray  # (P,)

    @classmethod
    def load(cls, folder: Path) -> Self:
        table = pd.read_csv(folder / "pairs.csv", dtype=str, keep_default_na=False)
        objects = pd.read_csv(folder / "objects.csv", dtype=str, keep_default_na=False)
        images = pd.factorize(objects["image"])[0][table[["source", "target"]].to_numpy(int)]
        with np.load(folder / "test.npz") as arrays:
            return cls(read_json(folder / "summary.json"), table, images, np.diff(arrays["offsets"]))

    @property
    def hash(self) -> str:
        return self.summary["pairs_hash"]

    @cached_property
    def _class_numbers(self) -> np.ndarray:
        return pd.factorize(self.table["category"])[0]

    def _group(self, rows: np.ndarray) -> Group:
        weights = self.keypoints[rows] if self.summary["averaging"] == "keypoints" else np.ones(len(rows))
        classes = np.unique(self._class_numbers[rows], return_inverse=True)[1]
        return Group(rows, classes, weights, self.images[rows])

    def groups_by(self, column: str) -> dict[str, Group]:
        levels = self.table.groupby(column, sort=False).indices
        return {str(level): self._group(np.asarray(rows)) for level, rows in levels.items()}

    @cached_property
    def classes(self) -> dict[str, Group]:
        return self.groups_by("category")

    @cached_property
    def summary_groups(self) -> dict[str, Group]:
        """`all`, then the levels of difficulty that have pairs."""
        groups = self.groups_by("difficulty") | {"all": self._group(np.arange(len(self.table)))}
        return {name: groups[name] for name in SUMMARY_GROUPS if name in groups}


@dataclass(frozen=True)
class Result:
    """One method in one setting on one data set, over its S seeds that ran."""

    planned: list[Cell]
    done: list[Cell]
    pairs: PairList | None  # None where no seed ran
    accuracy: np.ndarray  # (S, P) percent

    @property
    def cell(self) -> Cell:
        return self.planned[0]

    @property
    def seeds(self) -> list[int]:
        return [cell.seed for cell in self.done]

    @property
    def overall(self) -> np.ndarray:
        """(S,) accuracy over all pairs."""
        return self.pairs.summary_groups["all"].score(self.accuracy) if self.pairs else np.empty(0)


def load_results(out: Path, cells: Iterable[Cell]) -> list[Result]:
    @cache
    def pair_list(folder: str) -> PairList:
        return PairList.load(out / folder)

    @cache
    def accuracy(folder: str) -> np.ndarray:
        scores = pd.read_csv(out / folder / "scores.csv")
        return 100 * scores["correct"].to_numpy() / scores["keypoints"].to_numpy()

    results = []
    for planned in over_seeds(cell for cell in cells if not cell.is_clustering):
        done = sorted((cell for cell in planned if cell.problem is None), key=lambda cell: cell.seed)
        pairs = pair_list(done[0].folders["prepare"]) if done else None
        results.append(Result(planned, done, pairs, np.array([accuracy(c.folders["score"]) for c in done])))
    return results


def pairs_of(results: Iterable[Result]) -> PairList | None:
    """The pair list that these results, all of one data set and experiment, share."""
    return next((result.pairs for result in results if result.pairs), None)


def summary_group(results: Iterable[Result], name: str = "all") -> Group | None:
    pairs = pairs_of(results)
    return pairs.summary_groups.get(name) if pairs else None

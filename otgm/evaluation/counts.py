"""What was counted in each frozen pair, for each of S seeds. Every array is (S, P)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Counts:
    correct: np.ndarray  # matches that the annotations confirm
    keypoints: np.ndarray  # source keypoints that have a partner
    predicted: np.ndarray  # matches made

    @classmethod
    def of(cls, seeds: Sequence[pd.DataFrame]) -> Self:
        return cls(
            *(np.array([seed[name] for seed in seeds]) for name in ("correct", "keypoints", "predicted"))
        )


class Ratio(NamedTuple):
    numerator: np.ndarray
    denominator: np.ndarray


def percent(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """0 where there is nothing to divide by, as for an empty prediction."""
    return 100 * numerator / np.where(denominator > 0, denominator, np.inf)


def read_scores(score: Path, predict: Path, offsets: np.ndarray) -> pd.DataFrame:
    """One seed's counts. Format 1 didn't count the matches made, so they are taken from its predictions."""
    scores = pd.read_csv(score / "scores.csv")
    if "predicted" not in scores:
        scores["predicted"] = np.diff(np.r_[0, (np.load(predict / "matching.npy") >= 0).cumsum()][offsets])
    return scores

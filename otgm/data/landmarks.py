"""A placement set as a run stores it: `landmarks.json`, and a lossless copy of each image."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from PIL import Image

from otgm.files import read_json, value_hash, write_json

Item = TypeVar("Item")
_FILE = "landmarks.json"


def evenly(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many, spread from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[place] for place in places]


class LazyImages(Sequence[Image.Image]):
    """Each is opened when it is asked for, so that large images don't pile up in memory."""

    def __init__(self, keys: Sequence[Any], picture: Callable[[Any], Image.Image]) -> None:
        self._keys, self._picture = keys, picture

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return LazyImages(self._keys[index], self._picture)
        return self._picture(self._keys[index])


@dataclass(frozen=True)
class LandmarkSet:
    images: list[str]  # first the pool, and then the test images
    names: list[str]
    points: np.ndarray  # (images, keypoints, 2); NaN without a label
    pool: int
    left_out: int  # objects of the file that are in neither part

    @property
    def test_hash(self) -> str:
        return value_hash([self.names, self.points.round(2).tolist(), self.pool])

    def save(self, folder: Path, pictures: Iterable[Image.Image]) -> None:
        for number, picture in enumerate(pictures):
            picture.save(folder / f"{number}.png", compress_level=1)
        points = self.points.astype(object)
        points[np.isnan(self.points)] = None
        write_json(folder / _FILE, vars(self) | {"points": points.tolist()})

    @classmethod
    def load(cls, folder: Path) -> Self:
        content = read_json(folder / _FILE)
        return cls(**content | {"points": np.array(content["points"], float)})


def stored_images(folder: Path, numbers: Sequence[int]) -> LazyImages:
    return LazyImages(numbers, lambda number: Image.open(folder / f"{number}.png").convert("RGB"))

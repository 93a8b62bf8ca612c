"""Test pairs with a method's matches, for the page alone: the images are not ours to commit."""

import io
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from otgm.evaluation.counts import percent
from otgm.evaluation.results import Result

_FAILURES = 2
_CROP_SIDE = 192


@dataclass(frozen=True)
class Line:
    start: tuple[int, int]  # in the source's frame
    end: tuple[int, int] | None  # in the target's; None where the point was left unmatched
    right: bool


@dataclass(frozen=True)
class Drawing:
    caption: str
    crops: tuple[int, int]  # positions in `Gallery.crops`
    lines: list[Line]


def chosen_pairs(accuracy: np.ndarray, keypoints: np.ndarray) -> list[tuple[str, int]]:
    """By rule, not by eye: the median perfect pair, the median imperfect one, then the worst."""
    wrong = keypoints * (100 - accuracy)
    ranking = np.lexsort((keypoints, -wrong, accuracy))
    perfect, imperfect = ranking[accuracy[ranking] == 100], ranking[accuracy[ranking] < 100]
    kinds = {"Right": perfect, "Typical errors": imperfect[_FAILURES:]}
    typical = [(kind, int(pairs[len(pairs) // 2])) for kind, pairs in kinds.items() if len(pairs)]
    return typical + [("Among the worst", int(pair)) for pair in imperfect[:_FAILURES]]


@dataclass
class Gallery:
    """Drawings by data set and method. Each crop is stored once, however often it is drawn."""

    out: Path
    drawings: dict[str, dict[str, list[Drawing]]] = field(default_factory=dict)
    crops: list[bytes] = field(default_factory=list)  # JPEG
    _positions: dict[tuple[Path, int], int] = field(default_factory=dict)

    def _crop(self, prepared: Path, row: int) -> int:
        if (prepared, row) not in self._positions:
            stream = io.BytesIO()
            crop = Image.fromarray(np.load(prepared / "crops.npy", mmap_mode="r")[row])
            crop.resize((_CROP_SIDE, _CROP_SIDE)).save(stream, "JPEG", quality=70)
            self._positions[prepared, row] = len(self.crops)
            self.crops.append(stream.getvalue())
        return self._positions[prepared, row]

    def add(self, result: Result) -> None:
        """Draw the first seed of a result."""
        if result.pairs is None:
            return
        cell = result.done[0]
        crops_in = self.out / cell.folders.get("crops", cell.folders["prepare"])
        frozen, truth = result.pairs.frozen, np.load(result.pairs.folder / "truth.npy")
        matching = np.load(self.out / cell.folders["predict"] / "matching.npy")
        drawings = self.drawings.setdefault(cell.dataset + ", whole graphs" * cell.whole, {}).setdefault(
            f"{cell.label}, seed {cell.seed}", []
        )
        for kind, pair in chosen_pairs(percent(*result.ratio())[0], result.counts.keypoints[0]):
            own = slice(*frozen.offsets[pair : pair + 2])
            starts = frozen.source_points[own].round().astype(int)
            ends = frozen.target_points[slice(*frozen.target_offsets[pair : pair + 2])].round().astype(int)
            lines = [
                Line(tuple(start), tuple(ends[match]) if match >= 0 else None, match == partner)
                for start, match, partner in zip(starts, matching[own], truth[own], strict=True)
            ]
            about = result.pairs.table.iloc[pair]
            score = f"{sum(line.right for line in lines)} of {len(lines)}"
            crops = self._crop(crops_in, frozen.source[pair]), self._crop(crops_in, frozen.target[pair])
            drawings.append(
                Drawing(f"{kind}: {score} ({about['category']}, {about['difficulty']})", crops, lines)
            )

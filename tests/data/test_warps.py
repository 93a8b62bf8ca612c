import numpy as np
import pandas as pd
import pytest
from data_steps import prepare

from otgm.data.deformations import deformation
from otgm.data.prepared import FrozenPairs, TrainingSet
from otgm.datasets import warps
from otgm.nn.frame import FRAME


def test_levels_rise_and_no_scene_is_in_both_splits(tmp_path):
    folder = prepare("warps", tmp_path)
    objects, pairs = pd.read_csv(folder / "objects.csv"), pd.read_csv(folder / "pairs.csv")
    assert objects.groupby(objects["name"].str.partition("-")[0])["split"].nunique().max() == 1
    frozen, truth = FrozenPairs.load(folder / "test.npz"), np.load(folder / "truth.npy")
    sides = (
        np.split(array, frozen.offsets[1:-1]) for array in (frozen.source_points, frozen.target_points, truth)
    )
    pairs["deformation"] = [
        deformation(source, target[order]) for source, target, order in zip(*sides, strict=True)
    ]
    means = pairs.groupby("difficulty")["deformation"].mean()
    assert means["easy"] < means["medium"] < means["hard"]
    assert len(pairs) == 450 and set(np.diff(frozen.offsets)) == {10, 11, 12, 13, 14}
    points = np.r_[frozen.source_points, frozen.target_points, TrainingSet.load(folder / "train.npz").points]
    assert points.min() > 0 and points.max() < FRAME


@pytest.mark.parametrize("level", warps.LEVELS)
def test_keypoints_move_with_the_pixels(level, monkeypatch):
    monkeypatch.setattr(warps, "_relight", lambda picture, *_: picture)
    x, y = np.meshgrid(*[np.arange(FRAME, dtype=np.uint8)] * 2)
    points = np.mgrid[90:170:20, 90:170:20].reshape(2, -1).T[: warps.KEYPOINTS] + 0.5
    picture, seen = warps._view(np.dstack([x, y, x]), points, level, np.random.default_rng(0))
    shown = [picture[int(y), int(x), :2] for x, y in seen.values()]  # each pixel holds where it came from
    np.testing.assert_allclose(shown, points[list(seen)] - 0.5, atol=2)

"""How hard a pair is, where the set does not say: by how much its keypoints deform."""

import numpy as np

from otgm.data.prepared import DIFFICULTIES

LEAST_FOR_SHAPE = 3  # a similarity transform fits any two points


def deformation(source: np.ndarray, target: np.ndarray) -> float:
    """min ‖a·s + b − t‖ / ‖t − mean t‖ over complex a and b, for corresponding (n, 2) points s and t.

    s may be mirrored first: an object that faces the other way is not deformed, and is no harder to learn.
    """
    s, t = (points @ np.array([1, 1j]) for points in (source, target))
    s, t = s - s.mean(), t - t.mean()
    spread = np.linalg.norm(s) * np.linalg.norm(t)
    fit = max(abs(np.vdot(s, t)), abs(np.dot(s, t)))
    return float(np.sqrt(max(0.0, 1 - (fit / spread) ** 2))) if spread else 1.0


def terciles(values: list[float]) -> np.ndarray:
    """0, 1 or 2 for each value. Equal values share a group, and rounding keeps machines in agreement."""
    rounded = np.round(values, 6)
    return np.searchsorted(np.quantile(rounded, [1 / 3, 2 / 3]), rounded)


def difficulty_levels(deformations: np.ndarray) -> np.ndarray:
    """Terciles. A pair that shares too few keypoints to have a deformation is hard."""
    levels = np.full(len(deformations), DIFFICULTIES.index("hard"))
    known = ~np.isnan(deformations)
    if known.any():
        levels[known] = terciles(deformations[known].tolist())
    return levels

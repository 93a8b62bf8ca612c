"""What counts as a hit. It needs no torch, since reports read it too."""

import numpy as np

PCK_SHARE = 0.05
LEAST_RADIUS = 2.0  # pixels, for an object of one keypoint


def object_size(points: np.ndarray) -> float:
    """The longer side of the box around the points x + iy that are not NaN."""
    known = points[np.isfinite(points)]
    return float(max(np.ptp(known.real), np.ptp(known.imag)))


def pck_radius(points: np.ndarray) -> float:
    return PCK_SHARE * object_size(points) or LEAST_RADIUS

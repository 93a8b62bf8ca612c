"""The poster's srGWI of 10,000 points to 10 clusters, against POT: same start and stopping rule, float64.

POT takes only dense affinities; building one for it is not timed. Quality is the share of hᵀC²h that the plan
explains, 1 − objective / hᵀC²h, so higher is better.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import ot

from benchmarks.augmented_digits import augmented_digits
from benchmarks.harness import cpu_seconds
from otgm.gwdr import Factor, solve_srgw
from otgm.gwdr.affinities import principal_components

POINTS, CLUSTERS, TOLERANCE = 10_000, 10, 1e-9


def case(factored: bool) -> dict:
    images, _ = augmented_digits(POINTS)
    features = principal_components(images, "euclidean") if factored else images - images.mean(axis=0)
    features = np.sqrt(2) * features  # the poster's kernel
    dense, target = features @ features.T, np.eye(CLUSTERS)
    start = np.random.default_rng(0).dirichlet(np.ones(CLUSTERS), POINTS) / POINTS

    def ours() -> np.ndarray:
        return solve_srgw(Factor(features) if factored else dense, target, start, tol=TOLERANCE).plan

    def explained(plan: np.ndarray) -> float:
        gain = 2 * np.square(features.T @ plan).sum() - np.square(plan.sum(axis=0)).sum()
        return float(gain / (np.vdot(dense, dense) / POINTS**2))

    began = time.process_time()
    theirs = ot.gromov.semirelaxed_gromov_wasserstein(
        dense, target, symmetric=True, G0=start, tol_rel=TOLERANCE, tol_abs=0
    )
    peer_s = time.process_time() - began
    return {
        "peer": "POT semirelaxed_gromov_wasserstein",
        "ours_s": cpu_seconds(ours),
        "peer_s": peer_s,
        "ours_quality": explained(ours()),
        "peer_quality": explained(theirs),
    }


def cases() -> dict[str, Callable[[], dict]]:
    return {"srgw-dense": partial(case, factored=False), "srgw-factor": partial(case, factored=True)}

"""The poster's srGWI of 2,000 distorted digits to 10 clusters, beside POT, from one random start.

Quality is the share that a solver gains of what the same start gains by convergence. POT takes only a dense
affinity, whose making is not timed. It may work in float32, and use either of its two solvers.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import ot

from benchmarks.augmented_digits import augmented_digits
from benchmarks.harness import Solver, compare
from otgm.gwdr import Factor, solve_srgw
from otgm.gwdr.affinities import principal_components

POINTS, CLUSTERS, BAR = 2000, 10, 0.999
EFFORTS = {"iterations": (1, 8, 16, 24, 32, 64)}
EPSILONS = (3.0, 30.0)  # the entropic solver overflows at small ones, and sooner in float32


def case(factored: bool) -> dict:
    images, _ = augmented_digits(POINTS)
    features = principal_components(images, "euclidean") if factored else images - images.mean(axis=0)
    features = np.sqrt(2) * features  # the poster's kernel
    dense, target = features @ features.T, np.eye(CLUSTERS)
    start = np.random.default_rng(0).dirichlet(np.ones(CLUSTERS), POINTS) / POINTS
    inputs = {dtype: [a.astype(dtype) for a in (dense, target, start)] for dtype in ("float32", "float64")}

    def ours(iterations: int) -> np.ndarray:
        affinity = Factor(features) if factored else dense
        return solve_srgw(affinity, target, start, max_iter=iterations, tol=0).plan

    def by_pot(solver: Callable, iterations: int, dtype: str, **options: float) -> np.ndarray:
        affinity, identity, first = inputs[dtype]
        with np.errstate(all="ignore"):
            return solver(affinity, identity, symmetric=True, G0=first, max_iter=iterations, **options)

    def cost(plan: np.ndarray) -> float:
        """Without its constant."""
        return np.square(plan.sum(axis=0, dtype=float)).sum() - 2 * np.square(features.T @ plan).sum()

    gain = cost(start) - cost(solve_srgw(Factor(features), target, start).plan)
    exact = partial(by_pot, ot.gromov.semirelaxed_gromov_wasserstein, tol_rel=0, tol_abs=0)
    entropic = partial(by_pot, ot.gromov.entropic_semirelaxed_gromov_wasserstein, tol=0)
    peers = [
        Solver("POT semirelaxed_gromov_wasserstein", exact, EFFORTS, {"dtype": list(inputs)}),
        Solver("POT entropic", entropic, EFFORTS, {"dtype": list(inputs), "epsilon": EPSILONS}),
    ]
    return compare(Solver("ours", ours, EFFORTS), peers, lambda plan: (cost(start) - cost(plan)) / gain, BAR)


def cases() -> dict[str, Callable[[], dict]]:
    return {"srgw-dense": partial(case, factored=False), "srgw-factor": partial(case, factored=True)}

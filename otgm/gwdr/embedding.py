"""GWDR: a barycenter whose target is the affinity of n prototypes in d dimensions."""

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import xlogy
from sklearn.utils.extmath import row_norms

from otgm.gwdr.coupling import Coupling
from otgm.gwdr.losses import KL
from otgm.gwdr.srgw import STEPS_PER_ROUND, Solution, block_means

FIRST_PLACEMENT_STEPS = 500
LATER_PLACEMENT_STEPS = 50


def place_linear(coupling: Coupling, dimensions: int) -> np.ndarray:
    """The best Z (n, d) under L2 for B = ZZᵀ: kernel PCA of the block means, weighted by mass."""
    roots = np.sqrt(coupling.masses)
    found = min(dimensions, len(roots))
    weighted = block_means(coupling) * np.outer(roots, roots)
    values, vectors = eigh(weighted, subset_by_index=[len(roots) - found, len(roots) - 1])
    scaled = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1]
    positions = np.zeros((len(roots), dimensions))
    np.divide(scaled, roots[:, None], out=positions[:, :found], where=roots[:, None] > 1e-12)
    return positions


def student_kernel(positions: np.ndarray) -> np.ndarray:
    return 1 / (1 + cdist(positions, positions, "sqeuclidean"))


def student_cost(positions: np.ndarray, shares: np.ndarray, masses: np.ndarray) -> tuple[float, np.ndarray]:
    """log(qᵀKq) − ⟨P, log K⟩ and its gradient in Z, for the Student kernel K and P = TᵀCT scaled to sum 1."""
    kernel = student_kernel(positions)
    weighted = kernel * np.outer(masses, masses)
    total = weighted.sum()
    forces = (shares - weighted / total) * kernel
    gradient = 4 * (forces.sum(axis=1)[:, None] * positions - forces @ positions)
    return np.log(total) - xlogy(shares, kernel).sum(), gradient


def place_student(coupling: Coupling, positions: np.ndarray, steps: int) -> np.ndarray:
    """Lower the KL cost over Z by L-BFGS, whose line search keeps the objective from rising."""
    pooled, masses = coupling.pooled, coupling.masses
    if pooled.sum() <= 0:
        return positions
    shares = (pooled + pooled.T) / (2 * pooled.sum())

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = student_cost(flat.reshape(positions.shape), shares, masses)
        return value, gradient.ravel()

    options = {"maxiter": steps, "gtol": 1e-4 / len(masses), "ftol": 1e-10}
    return minimize(cost, positions.ravel(), jac=True, method="L-BFGS-B", options=options).x.reshape(
        positions.shape
    )


def _fit_prototypes(coupling: Coupling, positions: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Better positions Z for the current plan, and their affinity B."""
    if coupling.loss is not KL:
        positions = place_linear(coupling, positions.shape[1])
        return positions, positions @ positions.T
    positions = place_student(coupling, positions, steps)
    kernel, masses = student_kernel(positions), coupling.masses
    return positions, kernel * coupling.pooled.sum() / (masses @ kernel @ masses)


def _feature_cost(coupling: Coupling, features: np.ndarray) -> np.ndarray:
    """Squared distances (N, n) from the points to the prototypes' means."""
    means = coupling.plan.T @ features / np.maximum(coupling.masses, 1e-300)[:, None]
    return (
        row_norms(features, squared=True)[:, None] - features @ (2 * means.T) + np.square(means).sum(axis=1)
    )


def _in_cost_units(coupling: Coupling, features: np.ndarray, fusion: float) -> np.ndarray:
    """Scale the features so that `fusion` means the same whatever the units of X and of C."""
    centred = features - features.mean(axis=0)
    variance = coupling.weights @ row_norms(centred, squared=True)
    unit = coupling.pooled.sum() if coupling.loss is KL else coupling.constant
    if variance > 0:
        centred *= np.sqrt(fusion / (1 - fusion) * unit / variance)
    return centred


def solve_gwdr(
    coupling: Coupling,
    positions: np.ndarray,
    features: np.ndarray | None,
    fusion: float,
    max_iter: int,
    tol: float,
) -> tuple[Solution, np.ndarray]:
    """Minimise Σ L(C_ij, B(Z)_kl) T_ik T_jl + λ Σ T_ik ‖x_i − m_k‖² in turn over Z, the means m and T.

    B(Z) is ZZᵀ under L2. Under KL it is the Student kernel, normalised so that qᵀBq = hᵀCh. `positions` is
    the first Z (n, d), and `features` holds the x_i (N, p). λ = fusion / (1 − fusion) · u / var(x), where u
    is hᵀC²h under L2 and hᵀCh under KL. With `max_iter` 0 the plan stays fixed. Returns the solution and Z.
    """
    scaled = None if features is None else _in_cost_units(coupling, features, fusion)
    objectives: list[float] = []
    while True:
        steps = LATER_PLACEMENT_STEPS if objectives else FIRST_PLACEMENT_STEPS
        positions, target = _fit_prototypes(coupling, positions, steps)
        cost = None if scaled is None else _feature_cost(coupling, scaled)
        objectives.append(coupling.objective(target, cost))
        settled = len(objectives) > 1 and objectives[-2] - objectives[-1] <= tol * abs(objectives[-1])
        if settled or len(objectives) > max_iter:
            converged = (settled or max_iter == 0) and coupling.feasible
            return Solution(coupling.plan, target, objectives, converged), positions
        coupling.descend(target, cost, STEPS_PER_ROUND, tol / STEPS_PER_ROUND)

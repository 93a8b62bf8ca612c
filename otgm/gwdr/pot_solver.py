"""POT as the solver of the plan: a reference for ours, and the way to fix the second marginal.

POT is imported on use, since importing it loads torch.
"""

import numpy as np

from otgm.errors import OtgmError
from otgm.gwdr.argument_checks import as_floats
from otgm.gwdr.coupling import Coupling
from otgm.gwdr.losses import KL, Loss
from otgm.gwdr.operators import Operator, to_dense

MAX_SIMPLEX_STEPS = 10**8
RESOLUTION = 1e-12  # POT's sums include the constant, and lose what is below this share of it


class PotCoupling(Coupling):
    """A `Coupling` moved by POT on a dense copy of C. With `masses`, q is fixed: GW proper.

    Some of POT's thresholds are absolute, so it is given a problem of unit mass and about unit scale.
    """

    def __init__(self, affinity: Operator, plan: np.ndarray, loss: Loss, masses: np.ndarray | None) -> None:
        self.dense = to_dense(affinity, "POT's solver")
        self.total = plan.sum()
        self.proportions = None
        if masses is not None:
            from ot import emd

            masses = as_floats(masses, "list of masses")
            if masses.shape != plan.shape[1:] or not (np.isfinite(masses).all() and (masses > 0).all()):
                raise OtgmError(f"masses must be {plan.shape[1]} positive numbers, one for each cluster.")
            self.proportions = masses / masses.sum()
            if not np.allclose(plan.sum(axis=0) / self.total, self.proportions, rtol=1e-9, atol=0):
                weights, cost = plan.sum(axis=1) / self.total, 1 - plan / plan.max()
                plan = self.total * emd(weights, self.proportions, cost, numItermax=MAX_SIMPLEX_STEPS)
        super().__init__(self.dense, plan, loss)

    def descend(
        self, target: np.ndarray, cost: np.ndarray | None, max_iter: int, tol: float
    ) -> tuple[list[float], bool]:
        from ot import gromov

        variable = self.variable_part(target, cost)  # refuses a negative target under KL, where POT gives NaN
        first = self.constant + variable
        if first:
            tol = max(tol * self.yardstick(variable) / abs(first), np.finfo(float).eps)
        size = np.abs(target).max()
        scale = size if size and not 1e-3 < size < 1e3 else 1.0  # scaling costs a copy of C
        unit = self.total**2 * (scale if self.loss is KL else scale**2)  # of E
        options = {
            "M": np.zeros_like(self.plan) if cost is None else cost * (self.total / unit),
            "C1": self.dense if scale == 1 else self.dense / scale,
            "C2": target / scale,
            "p": self.weights / self.total,
            "loss_fun": "kl_loss" if self.loss is KL else "square_loss",
            "symmetric": True,
            "alpha": 0.5,  # so POT's objective is half of ours
            "G0": self.plan / self.total,
            "max_iter": max_iter,
            "tol_rel": tol,
            "tol_abs": 0.0,  # an absolute tolerance stops at once on a small affinity
            "log": True,
        }
        if self.proportions is None:
            plan, log = gromov.semirelaxed_fused_gromov_wasserstein(**options)
        else:
            plan, log = gromov.fused_gromov_wasserstein(
                q=self.proportions, numItermaxEmd=MAX_SIMPLEX_STEPS, **options
            )
        self.plan = self.total * plan
        self.product = self.dense @ self.plan
        history = [first, *(2 * unit * float(value) for value in log["loss"][1:])]
        settled = len(history) > 1 and abs(history[-2] - history[-1]) <= tol * abs(history[-1])
        resolved = not 0 < abs(self.variable_part(target, cost)) < RESOLUTION * abs(self.constant)
        return history, bool(settled and resolved)

    @property
    def feasible(self) -> bool:
        return super().feasible and (
            self.proportions is None
            or np.allclose(self.masses / self.total, self.proportions, rtol=1e-6, atol=1e-12)
        )

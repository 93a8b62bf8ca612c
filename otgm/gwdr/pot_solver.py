"""POT as the solver of the plan: a reference for ours, and the way to fix the second marginal.

POT is imported on use, since importing it loads torch.
"""

import numpy as np

from otgm.errors import OtgmError
from otgm.gwdr.coupling import Coupling
from otgm.gwdr.losses import KL, Loss
from otgm.gwdr.operators import Operator, to_dense


class PotCoupling(Coupling):
    """A `Coupling` moved by POT on a dense copy of C. With `masses`, q is fixed: GW proper."""

    def __init__(self, affinity: Operator, plan: np.ndarray, loss: Loss, masses: np.ndarray | None) -> None:
        self.dense = to_dense(affinity, "POT's solver")
        self.fixed_masses = None
        if masses is not None:
            from ot import emd

            masses = np.asarray(masses, dtype=float)
            if masses.shape != plan.shape[1:] or not (np.isfinite(masses).all() and (masses > 0).all()):
                raise OtgmError(f"masses must be {plan.shape[1]} positive numbers, one for each cluster.")
            self.fixed_masses = masses * plan.sum() / masses.sum()
            if not np.allclose(plan.sum(axis=0), self.fixed_masses, rtol=1e-9, atol=0):
                plan = emd(plan.sum(axis=1), self.fixed_masses, 1 - plan / plan.max(), numItermax=10**8)
        super().__init__(self.dense, plan, loss)

    def descend(
        self, target: np.ndarray, cost: np.ndarray | None, max_iter: int, tol: float
    ) -> tuple[list[float], bool]:
        from ot import gromov

        first = self.objective(target, cost)  # refuses a negative target under KL, where POT gives NaN
        options = {
            "M": np.zeros_like(self.plan) if cost is None else cost,
            "C1": self.dense,
            "C2": target,
            "p": self.weights,
            "loss_fun": "kl_loss" if self.loss is KL else "square_loss",
            "symmetric": True,
            "alpha": 0.5,  # so POT's objective is half of ours
            "G0": self.plan,
            "max_iter": max_iter,
            "tol_rel": tol,
            "tol_abs": 0.0,  # an absolute tolerance stops at once on a small affinity
            "log": True,
        }
        if self.fixed_masses is None:
            self.plan, log = gromov.semirelaxed_fused_gromov_wasserstein(**options)
        else:
            self.plan, log = gromov.fused_gromov_wasserstein(q=self.fixed_masses, **options)
        self.product = self.dense @ self.plan
        history = [first, *(2 * float(value) for value in log["loss"][1:])]
        return history, len(history) > 1 and abs(history[-2] - history[-1]) <= tol * abs(history[-1])

"""The chance that a placed point is right: within `PCK_SHARE` of the object's size from its true place."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from otgm.placement.locator import Found
from otgm.placement.scoring import pck_radius

# The weight of each of `signs` before any reference is left out, fitted on validation images of five sets.
PRIOR = np.array([-2.24, 3.65, 0.13, -1.19, -0.39, -0.19, 1.69, 2.38, -0.49, -0.44])
PRIOR_DEVIATION = np.array([1.5, 1.0, 0.15, 0.3, 0.4, 0.2, 0.1, 0.5, 0.2, 0.5])
KEYPOINT_DEVIATION = 0.8  # of each keypoint's own offset
# A near miss counts a little as a hit, so that references without a miss still teach a ranking.
SOFTNESS = 4.0


def signs(found: Found) -> np.ndarray:
    """(keypoints, 10): what tells of a point's fate, with a constant first."""
    choice = found.choice
    return np.column_stack(
        [
            np.ones(len(found.points)),
            choice.heat.clip(0, 0.8),
            choice.lead.clip(-1, 4),
            np.log1p(choice.strain),
            np.log(found.refined.strangeness + 0.1),
            np.log(found.shift / found.cell + 0.1),
            np.full(len(found.points), np.log(pck_radius(found.points) / found.cell).clip(-2, 1.5)),
            choice.share,
            np.log(found.refined.scatter / found.cell + 0.01),
            np.full(len(found.points), choice.heat[choice.known].mean()),
        ]
    )


def closeness(found: Found, labels: np.ndarray) -> np.ndarray:
    """Near 1 well within the radius, a half on it, and 0 where the keypoint is hidden."""
    errors = np.nan_to_num(np.abs(found.points - labels), nan=np.inf)
    return np.asarray(1 / (1 + (errors / pck_radius(labels)) ** SOFTNESS))


@dataclass(frozen=True)
class Calibration:
    """confidence = sigmoid(signs · weights + the keypoint's offset)."""

    weights: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, left_out: list[Found], labels: np.ndarray) -> Self:
        """Logistic regression on the left-out references, drawn towards the prior."""
        count = labels.shape[1]
        mean = np.r_[PRIOR, np.zeros(count)]
        deviation = np.r_[PRIOR_DEVIATION, np.full(count, KEYPOINT_DEVIATION)]
        if left_out:
            rows = np.vstack([np.hstack([signs(found), np.eye(count)]) for found in left_out])
            hits = np.concatenate([closeness(*each) for each in zip(left_out, labels, strict=True)])
            # A keypoint that only its own fold has could not be found, which says nothing of the whole model.
            known = np.concatenate([found.choice.known for found in left_out])
            mean = _most_probable(rows[known], hits[known], mean, deviation)
        return cls(mean[: len(PRIOR)], mean[len(PRIOR) :])

    def confidence(self, found: Found) -> np.ndarray:
        return np.asarray(expit(signs(found) @ self.weights + self.offsets) * found.choice.known)


def _most_probable(rows: np.ndarray, hits: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    def cost(standard: np.ndarray) -> tuple[float, np.ndarray]:
        logits = rows @ (mean + deviation * standard)
        misfit = -(hits @ log_expit(logits) + (1 - hits) @ log_expit(-logits))
        return misfit + standard @ standard / 2, deviation * ((expit(logits) - hits) @ rows) + standard

    return np.asarray(mean + deviation * minimize(cost, np.zeros(len(mean)), jac=True, method="L-BFGS-B").x)

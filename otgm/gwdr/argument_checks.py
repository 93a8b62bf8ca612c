"""The limits of the clustering library, and the refusal of arguments that it cannot take."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from otgm.errors import OtgmError

MAX_DENSE_POINTS = 20_000  # 3.2 GB
MAX_GRAPH_POINTS = 2_000_000
MAX_PLAN_ENTRIES = 50_000_000  # the solver holds about eight arrays of the plan's size: 3.2 GB
MAX_SCALE = 1e100  # the cost holds the squares of affinities and of weights, and must fit float64


def as_floats(values: Any, name: str) -> np.ndarray:
    """Any real or boolean array, in float64."""
    try:
        array = np.asarray(values)
        casting: Any = "unsafe" if array.dtype == object else "same_kind"  # which refuses complex numbers
        return array.astype(float, order="C", casting=casting, copy=False)
    except (TypeError, ValueError, RuntimeError) as error:
        raise OtgmError(f"The {name} must be a dense array of real numbers: {error}") from None


def as_count(value: Any, name: str, least: int) -> int:
    """A Python integer: NumPy's would overflow in the arithmetic that follows."""
    return int(check_scalar(value, name, Integral, min_val=least))


def as_real(value: Any, name: str, **bounds: Any) -> float:
    """A finite Python float. `bounds` are those of scikit-learn's `check_scalar`."""
    if not np.isfinite(float(check_scalar(value, name, Real, **bounds))):
        raise OtgmError(f"{name} must be a finite number, not {value}.")
    return float(value)


def as_random_state(seed: Any) -> np.random.RandomState:
    """scikit-learn's k-means takes no `Generator`, but a `RandomState` can draw from one's bits."""
    if isinstance(seed, np.random.Generator):
        return np.random.RandomState(seed.bit_generator)
    return check_random_state(seed)


def require_choice(name: str, value: Any, choices: Any) -> None:
    if not isinstance(value, str) or value not in choices:
        raise OtgmError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def require_scale(size: float, limit: float, name: str) -> None:
    if size and not 1 / limit <= size <= limit:
        raise OtgmError(
            f"The {name} is of the order of {size:.0e}, and float64 can hold the cost only from "
            f"{1 / limit:.0e} to {limit:.0e}. Rescale it."
        )


def require_dense_size(points: int, purpose: str) -> None:
    if points > MAX_DENSE_POINTS:
        raise OtgmError(
            f"{purpose} needs a dense {points:,}×{points:,} affinity ({8e-9 * points**2:,.1f} GB), "
            f"and the limit is {MAX_DENSE_POINTS:,} points. Use fewer points, or a sparse or factored "
            "affinity with the native solver."
        )


def require_graph_size(points: int) -> None:
    if points > MAX_GRAPH_POINTS:
        raise OtgmError(
            f"A neighbour graph of {points:,} points is past the limit of {MAX_GRAPH_POINTS:,}. "
            "Fit on a sample, and `predict` the rest."
        )


def require_plan_size(points: int, clusters: int) -> None:
    if clusters > points:
        raise OtgmError(f"There are more clusters than points: {clusters} clusters, n_samples={points}.")
    if points * clusters > MAX_PLAN_ENTRIES:
        raise OtgmError(
            f"A plan of {points:,} points × {clusters:,} clusters is past the limit of {MAX_PLAN_ENTRIES:,} "
            "entries. Use fewer clusters or fewer points."
        )

"""The three forms of a symmetric N×N affinity (dense, sparse, factored), and what solvers ask of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from otgm.errors import OtgmError

MAX_DENSE_POINTS = 20_000  # 3.2 GB
BLOCK_ENTRIES = 1 << 20


@dataclass(frozen=True)
class Factor:
    """The affinity F Fᵀ, which is never formed. `columns` is F, of shape (N, rank)."""

    columns: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns), len(self.columns)


Operator: TypeAlias = np.ndarray | sparse.csr_array | Factor


def as_operator(matrix: Any, name: str = "affinity") -> Operator:
    """`matrix` in float64, once it is known to be square, finite and symmetric."""
    operator: Operator
    if isinstance(matrix, Factor):
        operator = Factor(np.ascontiguousarray(matrix.columns, dtype=float))
        if operator.columns.ndim != 2:
            raise OtgmError(f"A factor must have the shape (points, rank), not {operator.columns.shape}.")
    elif sparse.issparse(matrix):
        operator = sparse.csr_array(matrix, dtype=float, copy=True)
        operator.sum_duplicates()
    else:
        operator = np.ascontiguousarray(matrix, dtype=float)
    if len(operator.shape) != 2 or not 0 < operator.shape[0] == operator.shape[1]:
        raise OtgmError(f"The {name} must be a square matrix, but its shape is {operator.shape}.")

    # One random vector shows NaN and asymmetry without a second N×N array.
    probe = np.random.default_rng(0).normal(size=operator.shape[0])
    with np.errstate(invalid="ignore", over="ignore"):
        image = product(operator, probe)
    if not np.isfinite(image).all():
        raise OtgmError(f"The {name} holds NaN or infinite entries.")
    if (
        not isinstance(operator, Factor)
        and np.abs(image - probe @ operator).max() > 1e-5 * np.abs(image).max()
    ):
        raise OtgmError(f"The {name} is not symmetric; pass (C + C.T) / 2.")
    return operator


def product(operator: Operator, right: Any) -> np.ndarray:
    """C @ right. With a sparse `right`, only the rows of C that it touches are read."""
    if isinstance(operator, Factor):
        return operator.columns @ (right.T @ operator.columns).T
    result = (right.T @ operator).T if sparse.issparse(right) else operator @ right
    return result.toarray(order="C") if sparse.issparse(result) else np.ascontiguousarray(result)


def row_blocks(operator: np.ndarray | Factor) -> Iterator[tuple[slice, np.ndarray]]:
    """The entries of C, a few megabytes at a time."""
    height = max(1, BLOCK_ENTRIES // operator.shape[0])
    for first in range(0, operator.shape[0], height):
        rows = slice(first, first + height)
        yield (
            rows,
            operator.columns[rows] @ operator.columns.T if isinstance(operator, Factor) else operator[rows],
        )


def require_dense_size(points: int, purpose: str) -> None:
    if points > MAX_DENSE_POINTS:
        raise OtgmError(
            f"{purpose} needs a dense {points:,}×{points:,} affinity ({8e-9 * points**2:,.1f} GB), "
            f"and the limit is {MAX_DENSE_POINTS:,} points. Use fewer points, or a sparse or factored "
            "affinity with the native solver."
        )


def to_dense(operator: Operator, purpose: str) -> np.ndarray:
    if isinstance(operator, np.ndarray):
        return operator
    require_dense_size(operator.shape[0], purpose)
    return operator.columns @ operator.columns.T if isinstance(operator, Factor) else operator.toarray()

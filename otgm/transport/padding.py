"""Checks that every solver makes on a padded batch."""

import math

import numpy as np
import torch
from torch import Tensor

from otgm.errors import OtgmError
from otgm.transport.precision import float_type, require_dense
from otgm.transport.refusals import pair_error, refuse_pairs


def require_shape(name: str, tensor: Tensor, *shape: int | None) -> None:
    """None stands for any size."""
    require_dense(tensor)
    if tensor.ndim != len(shape) or any(
        size not in (None, found) for size, found in zip(shape, tensor.shape, strict=True)
    ):
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise OtgmError(f"The {name} must have shape ({wanted}), not {tuple(tensor.shape)}.")


def node_mask(name: str, mask: Tensor | None, matrices: Tensor, axis: int) -> Tensor:
    """The mask of the real nodes along one axis of a batch of matrices; None means all of them."""
    require_shape("batch of matrices", matrices, None, None, None)
    shape = len(matrices), matrices.shape[axis]
    if mask is None:
        return torch.ones(shape, dtype=torch.bool, device=matrices.device)
    require_shape(name, mask, *shape)
    return mask.bool()


def node_masks(matrices: Tensor, rows: Tensor | None, columns: Tensor | None) -> tuple[Tensor, Tensor]:
    return node_mask("source mask", rows, matrices, 1), node_mask("target mask", columns, matrices, 2)


def _surely_full(rows: Tensor, columns: Tensor) -> bool:
    """A shortcut for the CPU, where NumPy answers several times sooner than torch."""
    return rows.is_cpu and bool(rows.numpy().all() and columns.numpy().all())


def _surely_finite(values: Tensor) -> bool:
    """A shortcut for the CPU: NaN and infinity survive a sum."""
    return values.is_cpu and math.isfinite(values.detach().sum())


def refuse_empty(rows: Tensor, columns: Tensor) -> None:
    fault = "has a graph without nodes, or without weight"
    if not (rows.shape[1] and columns.shape[1]):
        raise pair_error(0, fault) if len(rows) else OtgmError("The batch has neither pairs nor nodes.")
    if not _surely_full(rows, columns):
        refuse_pairs(~(rows.any(1) & columns.any(1)), fault)


def refuse_overflow(distances: Tensor) -> None:
    """A plan that is not finite has no finite distance either."""
    if not _surely_finite(distances):
        refuse_pairs(
            ~distances.isfinite(),
            f"overflows {distances.dtype}: scale its costs down, or choose a larger epsilon",
        )


def beside(tensor: Tensor, value: float | Tensor, dtype: torch.dtype) -> Tensor:
    """The value on the tensor's device. A plain copy there would wait for the device's queue."""
    return torch.as_tensor(value, dtype=dtype).to(tensor.device, non_blocking=not tensor.is_cpu)


def per_pair(name: str, value: float | Tensor, matrices: Tensor) -> Tensor:
    """One number, or one for each pair, as (B,1,1) of the matrices' type. Gradients pass."""
    values = beside(matrices, value, matrices.dtype)
    if values.numel() != 1:
        require_shape(name, values, len(matrices))
    values = values.reshape(-1).expand(len(matrices))
    if not _surely_finite(values):
        refuse_pairs(~values.isfinite(), f"has NaN or infinity as its {name}")
    return values[:, None, None]


def node_weights(name: str, weights: Tensor | None, mask: Tensor, dtype: torch.dtype) -> Tensor:
    """The weights (B,n), with zeros in their padding. None weighs every node 1."""
    if weights is None:
        return mask.to(dtype)
    require_shape(name, weights, *mask.shape)
    weights = torch.where(mask, weights.to(dtype), 0)
    refuse_pairs(~(weights.isfinite() & (weights >= 0)).all(1), f"has {name} that are negative or not finite")
    return weights


def checked(name: str, matrices: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The matrices with zeros in their padding, whatever it held. Real entries must be finite."""
    require_shape(name, matrices, len(rows), rows.shape[1], columns.shape[1])
    if not _surely_full(rows, columns):
        matrices = torch.where(rows[:, :, None] & columns[:, None, :], matrices, 0)
    if not _surely_finite(matrices):
        refuse_pairs(~matrices.isfinite().flatten(1).all(1), f"has NaN or infinity in its {name}")
    return matrices


def as_array(tensor: Tensor, dtype: torch.dtype | None = None) -> np.ndarray:
    return np.ascontiguousarray(
        (tensor if dtype in (None, tensor.dtype) else tensor.to(dtype)).numpy(force=True)
    )


def as_floats(tensor: Tensor) -> np.ndarray:
    """In single or double precision, the two that compiled code can read."""
    return as_array(tensor, float_type(tensor))

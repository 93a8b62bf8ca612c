"""Linear assignment, exact and relaxed."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from otgm.errors import OtgmError
from otgm.host import to_device
from otgm.transport.balancing import balanced
from otgm.transport.host_copies import host_copies
from otgm.transport.padding import as_array, checked, node_masks, per_pair
from otgm.transport.precision import float_type
from otgm.transport.refusals import refuse_pairs

# Beside larger scores, the number that stands for log 0 would no longer do so.
LARGEST_SCORE = 1e28


def hungarian(scores: Tensor, source_mask: Tensor | None = None, target_mask: Tensor | None = None) -> Tensor:
    """The one-to-one matching of the smaller side that maximises Σ_i scores[i, match_i].

    scores (B,n,m) -> (B,n): each source node's target, or -1 if it is unmatched or padding.
    """
    values, rows, columns = host_copies(scores, *node_masks(scores, source_mask, target_mask))
    matrices = as_array(checked("scores", values.detach(), rows, columns), torch.float64)
    if scores.dtype == torch.float64 and np.abs(matrices).max(initial=0) > 1e300:
        matrices = matrices / 2**30  # SciPy's sums would overflow, unnoticed
    matching = np.full(rows.shape, -1, np.int64)
    for matrix, row, column, match in zip(matrices, as_array(rows), as_array(columns), matching, strict=True):
        sources, targets = linear_sum_assignment(matrix[row][:, column], maximize=True)
        match[row.nonzero()[0][sources]] = column.nonzero()[0][targets]
    return to_device(matching, scores.device)


def _refuse_bad_scores(scores: Tensor, rows: Tensor, columns: Tensor) -> None:
    scores = checked("scores", scores.detach(), rows, columns)
    if np.abs(as_array(scores)).max(initial=0) > LARGEST_SCORE:
        real = rows[:, :, None] & columns[:, None]
        best = scores.masked_fill(~real, -torch.inf).amax((1, 2))
        refuse_pairs(
            best.isfinite() & (best.abs() > LARGEST_SCORE), f"has its best score beyond ±{LARGEST_SCORE:g}"
        )


def _with_last(mask: Tensor, mass: np.ndarray) -> np.ndarray:
    """The masses (B,n+1): 1 for each real node, then `mass` (B,)."""
    return np.concatenate([as_array(mask), mass[:, None]], axis=1)


def log_sinkhorn(
    log_scores: Tensor,
    source_mask: Tensor | None = None,
    target_mask: Tensor | None = None,
    iterations: int = 20,
) -> Tensor:
    """log S for S = diag(u) exp(log_scores) diag(v), by alternating normalisation. Shapes (B,n,m).

    The smaller side's sums are 1 (the rows', if the sides are equal). The larger side's tend to 1 if
    the sides are equal, and otherwise to at most 1: one slack node takes up what is left over.
    Padding comes back as a large negative number whose exponential is 0.
    """
    source_mask, target_mask = node_masks(log_scores, source_mask, target_mask)
    scores = log_scores.to(float_type(log_scores))
    values, rows, columns = host_copies(scores, source_mask, target_mask)
    _refuse_bad_scores(values, rows, columns)
    surplus = as_array(columns).sum(1) - as_array(rows).sum(1)
    masses = _with_last(rows, np.maximum(surplus, 0)), _with_last(columns, np.maximum(-surplus, 0))
    logits = balanced(torch.nn.functional.pad(scores, (0, 1, 0, 1)), *masses, iterations)[:, :-1, :-1]
    ends_on_rows = source_mask & (source_mask.sum(1, keepdim=True) <= target_mask.sum(1, keepdim=True))
    return torch.where(ends_on_rows[:, :, None] & target_mask[:, None], logits.log_softmax(2), logits)


def sinkhorn_with_bin(
    scores: Tensor,
    bin_score: float | Tensor,
    source_mask: Tensor | None = None,
    target_mask: Tensor | None = None,
    iterations: int = 20,
) -> Tensor:
    """SuperGlue's relaxed partial matching (Sarlin et al., 2020). Shapes (B,n,m) -> (B,n+1,m+1).

    Borders the scores with a last row and column that hold `bin_score`, a number or (B,). Returns log T
    for T = diag(u) exp(bordered) diag(v), whose row sums tend to (1,…,1,m) and whose column sums are
    (1,…,1,n), where n and m count a pair's real nodes. The bins are last whatever the padding, which
    comes back as a large negative number whose exponential is 0.
    """
    masks = node_masks(scores, source_mask, target_mask)
    scores = scores.to(float_type(scores))
    bins = torch.as_tensor(bin_score, dtype=scores.dtype)
    values, bin_values, rows, columns = host_copies(scores, bins, *masks)
    _refuse_bad_scores(values, rows, columns)
    bin_values = per_pair("bin score", bin_values.detach(), values).flatten()
    refuse_pairs(bin_values.abs() > LARGEST_SCORE, f"has a bin score beyond ±{LARGEST_SCORE:g}")
    if iterations < 1:
        raise OtgmError(f"A solver needs at least one iteration, not {iterations}.")
    pairs, n, m = scores.shape
    bins = bins.to(scores.device, non_blocking=bins.is_cpu).reshape(-1, 1, 1)
    logits = torch.cat([torch.cat([scores, bins.expand(pairs, n, 1)], 2), bins.expand(pairs, 1, m + 1)], 1)
    masses = _with_last(rows, as_array(columns).sum(1)), _with_last(columns, as_array(rows).sum(1))
    return balanced(logits, *masses, iterations)

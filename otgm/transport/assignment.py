"""Linear assignment, exact and relaxed."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from otgm.errors import OtgmError
from otgm.transport.padding import as_array, checked, node_masks, per_pair, refuse_pairs
from otgm.transport.precision import float_type

# Stands for log 0. Minus infinity would give NaN gradients in rows that are all padding.
LOG_ZERO = -1e30
# Beside larger scores, LOG_ZERO would no longer be zero.
LARGEST_SCORE = 1e28


def hungarian(scores: Tensor, source_mask: Tensor | None = None, target_mask: Tensor | None = None) -> Tensor:
    """The one-to-one matching of the smaller side that maximises Σ_i scores[i, match_i].

    scores (B,n,m) -> (B,n): each source node's target, or -1 if it is unmatched or padding.
    """
    rows, columns = node_masks(scores, source_mask, target_mask)
    matrices = as_array(checked("scores", scores.detach(), rows, columns), torch.float64)
    if scores.dtype == torch.float64 and np.abs(matrices).max(initial=0) > 1e300:
        matrices = matrices / 2**30  # SciPy's sums would overflow, unnoticed
    matching = np.full(rows.shape, -1, np.int64)
    for matrix, row, column, match in zip(matrices, as_array(rows), as_array(columns), matching, strict=True):
        sources, targets = linear_sum_assignment(matrix[row][:, column], maximize=True)
        match[row.nonzero()[0][sources]] = column.nonzero()[0][targets]
    return torch.from_numpy(matching).to(scores.device)


def _checked_scores(scores: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    scores = checked("scores", scores.to(float_type(scores)), rows, columns)
    if scores.numel() and scores.detach().abs().max() > LARGEST_SCORE:
        real = rows[:, :, None] & columns[:, None]
        best = scores.masked_fill(~real, -torch.inf).amax((1, 2))
        refuse_pairs(
            best.isfinite() & (best.abs() > LARGEST_SCORE), f"has its best score beyond ±{LARGEST_SCORE:g}"
        )
    return scores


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
    rows, columns = node_masks(log_scores, source_mask, target_mask)
    scores = _checked_scores(log_scores, rows, columns)
    surplus = (columns.sum(1) - rows.sum(1))[:, None]
    row_mass = torch.cat([rows, surplus.clamp(min=0)], dim=1).to(scores.dtype)[:, :, None]
    column_mass = torch.cat([columns, (-surplus).clamp(min=0)], dim=1).to(scores.dtype)[:, None, :]
    padding = row_mass * column_mass == 0
    log_rows, log_columns = (mass.log().clamp(min=LOG_ZERO) for mass in (row_mass, column_mass))

    logits = torch.nn.functional.pad(scores, (0, 1, 0, 1)).masked_fill(padding, LOG_ZERO)
    for _ in range(iterations):
        logits = (logits.log_softmax(2) + log_rows).log_softmax(1) + log_columns
    logits = torch.where(surplus[:, :, None] >= 0, logits.log_softmax(2) + log_rows, logits)
    return logits.masked_fill(padding, LOG_ZERO)[:, :-1, :-1]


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
    rows, columns = node_masks(scores, source_mask, target_mask)
    scores = _checked_scores(scores, rows, columns)
    bins = per_pair("bin score", bin_score, scores)
    refuse_pairs(bins.flatten().abs() > LARGEST_SCORE, f"has a bin score beyond ±{LARGEST_SCORE:g}")
    if iterations < 1:
        raise OtgmError(f"A solver needs at least one iteration, not {iterations}.")
    _, n, m = scores.shape
    logits = torch.cat([torch.cat([scores, bins.expand(-1, n, 1)], 2), bins.expand(-1, 1, m + 1)], 1)
    row_mass = torch.cat([rows, columns.sum(1, keepdim=True)], 1).to(scores.dtype)[:, :, None]
    column_mass = torch.cat([columns, rows.sum(1, keepdim=True)], 1).to(scores.dtype)[:, None, :]
    padding = row_mass * column_mass == 0
    log_rows, log_columns = (mass.log().clamp(min=LOG_ZERO) for mass in (row_mass, column_mass))
    logits = logits.masked_fill(padding, LOG_ZERO)
    for _ in range(iterations):
        logits = (logits.log_softmax(2) + log_rows).log_softmax(1) + log_columns
    return logits.masked_fill(padding, LOG_ZERO)

"""The size of a pair's costs, from which a default ε follows."""

import torch
from torch import Tensor


def typical_gap(matrices: Tensor, real: Tensor) -> Tensor:
    """(B,): the median excess over the lowest real entry, among those that exceed it; 0 if none does.

    An offset does not change it, and a few prohibitive costs hardly do.
    """
    excess = matrices - matrices.masked_fill(~real, torch.inf).amin((1, 2), keepdim=True)
    return excess.masked_fill(~real | (excess <= 0), torch.nan).flatten(1).nanmedian(1).values.nan_to_num()

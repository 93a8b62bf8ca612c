from itertools import permutations

import numpy as np
import ot
import pytest
import torch

from otgm.errors import OtgmError
from otgm.transport import hungarian, log_sinkhorn

ROWS = torch.tensor([[1, 1, 1, 1, 0], [0, 1, 0, 1, 0], [1, 1, 1, 1, 1], [0, 0, 0, 0, 0]]).bool()
COLUMNS = torch.tensor([[1, 1, 1, 1], [1, 1, 0, 1], [1, 0, 1, 0], [1, 1, 0, 0]]).bool()
REAL = ROWS[:, :, None] & COLUMNS[:, None]
SCORES = (
    torch.randn(4, 5, 4, generator=torch.Generator().manual_seed(0)).double().masked_fill(~REAL, torch.nan)
)


def test_hungarian_agrees_with_enumeration():
    for scores, matching in zip(SCORES, hungarian(SCORES, ROWS, COLUMNS), strict=True):
        # A bonus for each real match makes the matching as large as it can be.
        table = np.pad((scores + 100).nan_to_num().numpy(), ((0, 0), (0, 1)))
        best = max(permutations(range(5)), key=lambda order, table=table: table[range(5), order].sum())
        assert matching.tolist() == [k if table[i, k] else -1 for i, k in enumerate(best)]


def test_sinkhorn_agrees_with_pot():
    scores = SCORES[:1, :4]
    expected = ot.sinkhorn(np.ones(4), np.ones(4), -scores[0].numpy(), reg=1)
    np.testing.assert_allclose(log_sinkhorn(scores, None, None, 100)[0].exp(), expected, atol=1e-8)


def test_sinkhorn_fills_the_smaller_side_and_ignores_padding():
    together = log_sinkhorn(SCORES, ROWS, COLUMNS, 100).exp()
    assert not together[~REAL].any()
    for index in range(3):
        alone = log_sinkhorn(SCORES[index, ROWS[index]][None, :, COLUMNS[index]], None, None, 100)[0].exp()
        torch.testing.assert_close(together[index][REAL[index]], alone.flatten())
        wide = alone if alone.shape[0] <= alone.shape[1] else alone.T
        np.testing.assert_allclose(wide.sum(1), 1)
        assert wide.sum(0).max() < 1 + 1e-6


def test_sinkhorn_has_true_gradients_and_finite_ones_on_sharp_scores():
    scores = SCORES.nan_to_num().requires_grad_()
    assert torch.autograd.gradcheck(lambda s: log_sinkhorn(s, ROWS, COLUMNS, 3)[REAL], scores, fast_mode=True)
    sharp = (1000 * SCORES).float().requires_grad_()
    log_sinkhorn(sharp, ROWS, COLUMNS, 20)[REAL].sum().backward()
    assert sharp.grad.isfinite().all()


@pytest.mark.parametrize("solve", [hungarian, log_sinkhorn])
def test_nan_scores_are_refused_by_pair(solve):
    with pytest.raises(OtgmError, match=r"Pair 1 .*NaN"):
        solve(SCORES, ROWS | (torch.arange(4) == 1)[:, None], COLUMNS)

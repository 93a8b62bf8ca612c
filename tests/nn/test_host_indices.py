"""The indices that a batch works out on the host, against boolean masks."""

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from otgm.api import PairBatch, Targets
from otgm.host import on_host, to_device
from otgm.nn.graphs import build_graphs
from otgm.ragged import Ragged


@pytest.mark.parametrize("sizes", [[3, 1, 4], [2, 2], [0, 3, 0], [0, 0]])
def test_ragged_rows_are_padded_as_torch_pads_them(sizes):
    groups, values = Ragged(np.array(sizes), torch.device("cpu")), torch.randn(sum(sizes), 2)
    padded = groups.padded(values, -7)
    assert torch.equal(padded, pad_sequence(list(values.split(sizes)), True, -7))
    assert torch.equal(torch.stack([groups.owner, groups.position], 1), groups.mask.nonzero())
    assert torch.equal(padded[groups.mask], values) and torch.equal(groups.unpadded(padded), values)


def test_every_node_is_matched_or_single():
    points = np.random.default_rng(0).uniform(0, 256, (6, 2))
    batch = PairBatch(*(build_graphs(np.split(points[:n], [3]), None) for n in (5, 6)))
    targets = Targets(torch.tensor([2, -1, 0, -1, 4]), torch.arange(5), torch.arange(6), 1.0)
    assert [rows.tolist() for rows in targets.matches()] == [[0, 2, 4], [2, 0, 4]]
    assert [rows.tolist() for rows in targets.singles(batch)] == [[1, 3], [1, 3, 5]]
    assert targets.matrix(batch).nonzero().tolist() == [[0, 0, 2], [0, 2, 0], [1, 1, 1]]


def test_a_sent_tensor_is_read_from_its_device_only_once_it_has_changed():
    """The meta device holds no values, so reading from it raises."""
    tensor = to_device(np.arange(3), "meta")
    assert on_host(tensor).tolist() == [0, 1, 2]
    tensor[0] = 5
    with pytest.raises(NotImplementedError):
        on_host(tensor)

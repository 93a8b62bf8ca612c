from itertools import product

import numpy as np
import pytest
import torch

from otgm.nn.products import Linear, multiply
from otgm.stages.adam import Adam


@pytest.mark.parametrize(
    "shape", [(0, 16, 64), (1, 1, 64), (7, 48, 128), (61, 37, 64), (13, 0, 64), (5, 9, 11)]
)
def test_products_are_numpys_in_every_layout(shape):
    rows, depth, columns = shape
    random = np.random.default_rng(0)
    for left_order, right_order in product("CF", repeat=2):
        left = np.array(random.normal(size=(rows, depth)), np.float32, order=left_order)
        right = np.array(random.normal(size=(depth, columns)), np.float32, order=right_order)
        out = np.full((rows + 1, columns), np.nan, np.float32)
        multiply(left, right, out[:rows])
        np.testing.assert_allclose(out[:rows], left.astype(float) @ right, atol=1e-4)
        assert np.isnan(out[rows]).all()


def test_the_linear_layer_is_torchs_with_its_gradients():
    torch.manual_seed(0)
    layer, x = Linear(128, 64), torch.randn(23, 128, requires_grad=True)
    answers = layer(x), torch.nn.functional.linear(x, layer.weight, layer.bias)
    torch.testing.assert_close(*answers)
    gradients = (torch.autograd.grad(each.sin().sum(), [x, *layer.parameters()]) for each in answers)
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("settings", [{}, {"weight_decay": 0.1, "betas": (0.5, 0.9), "amsgrad": True}])
def test_adam_takes_the_steps_of_torchs(settings):
    ours, theirs = ([torch.ones(3, requires_grad=True) for _ in range(2)] for _ in range(2))
    adam = Adam([{"params": iter(ours), **settings}], 0.2)
    oracle = torch.optim.Adam([{"params": theirs, **settings}], 0.1)
    for step in range(5):
        adam.drop_gradients()
        oracle.zero_grad()
        for weights in ours, theirs:
            (weights[step % 2] * torch.arange(3)).cos().sum().backward()
        adam.step(0.5)
        oracle.step()
    torch.testing.assert_close(ours, theirs)
    assert ours[0][1] != 1

from pathlib import Path

import numpy as np
import pytest
import torch

from otgm.errors import OtgmError
from otgm.nn import spline
from otgm.nn.spline import SplineBasis, SplineConv

# Inputs, output and gradients of torch-spline-conv 1.2.2.
REFERENCE = {k: torch.tensor(v) for k, v in np.load(Path(__file__).with_name("spline_conv.npz")).items()}
X, EDGES, PSEUDO = REFERENCE["x"], REFERENCE["edge_index"], REFERENCE["pseudo"]


@pytest.fixture(params=["compiled", "compiled, on AMD", "plain torch"])
def layer(request, monkeypatch):
    monkeypatch.setattr("otgm.nn.products.ON_AMD", "AMD" in request.param)
    monkeypatch.setattr("otgm.nn.products.FEW", 0)
    if request.param == "plain torch":
        monkeypatch.setattr(spline.CpuSplineConv, "apply", spline.convolve_anywhere)
    layer = SplineConv(6, 4).double()
    layer.load_state_dict({name: REFERENCE[name] for name in ("weight", "root", "bias")})
    return layer


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_output_and_gradients_match_the_reference(layer, dtype):
    x = X.to(dtype, copy=True).requires_grad_()
    out = layer.to(dtype)(x, SplineBasis(EDGES, PSEUDO, len(X)))
    out.square().sum().backward()
    for name, found in (("out", out), ("grad_x", x.grad), ("grad_weight", layer.weight.grad)):
        torch.testing.assert_close(found, REFERENCE[name].to(dtype))


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_gpu_gets_no_advice_to_install_torch_scatter(monkeypatch):
    monkeypatch.setattr(spline.CpuSplineConv, "apply", spline.convolve_anywhere)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)  # all that PyG asks before it warns
    assert SplineConv(6, 4)(X, SplineBasis(EDGES, PSEUDO, len(X))).shape == (len(X), 4)


def test_every_gradient_matches_finite_differences(layer):
    generator = torch.Generator().manual_seed(0)
    pseudo = 0.01 + 0.98 * torch.rand(36, 2, generator=generator).double()
    gates = 0.1 + torch.rand(36, generator=generator).double()

    def convolve(x, pseudo, gates, weight, root, bias):
        parameters = {"weight": weight, "root": root, "bias": bias}
        return torch.func.functional_call(layer, parameters, (x, SplineBasis(EDGES, pseudo, len(x)), gates))

    inputs = [tensor.detach().clone().requires_grad_() for tensor in (X, pseudo, gates, *layer.parameters())]
    assert torch.autograd.gradcheck(convolve, inputs, fast_mode=True)


def test_a_closed_gate_deletes_its_edge(layer):
    keep = (torch.arange(36) % 3 > 0) & (EDGES[1] != EDGES[1, 0])
    gated = layer(X, SplineBasis(EDGES, PSEUDO, len(X)), keep.double())
    torch.testing.assert_close(gated, layer(X, SplineBasis(EDGES[:, keep], PSEUDO[keep], len(X))))


def test_a_gate_scales_the_message_and_no_edge_leaves_the_root(layer):
    basis, alone = SplineBasis(EDGES, PSEUDO, len(X)), X @ layer.root + layer.bias
    torch.testing.assert_close(
        layer(X, basis, torch.full((36,), 0.25)), alone + (REFERENCE["out"] - alone) / 4
    )
    torch.testing.assert_close(layer(X, basis, torch.zeros(36)), alone)
    torch.testing.assert_close(layer(X, SplineBasis(EDGES[:, :0], PSEUDO[:0], len(X))), alone)


@pytest.mark.parametrize(("pseudo", "kernel"), [((0, 0), 0), ((1, 0), 4), ((0.25, 1), 21), ((1.5, 1), 24)])
def test_an_edge_on_a_grid_point_uses_that_kernel(layer, pseudo, kernel):
    out = layer(X, SplineBasis(torch.tensor([[0], [1]]), torch.tensor([pseudo]).double(), len(X)))
    torch.testing.assert_close(out[1], X[0] @ layer.weight[kernel] + X[1] @ layer.root + layer.bias)


def test_frozen_weights_still_pass_a_gradient_to_the_input(layer):
    x = X.clone().requires_grad_()
    layer.requires_grad_(False)(x, SplineBasis(EDGES, PSEUDO, len(X))).square().sum().backward()
    torch.testing.assert_close(x.grad, REFERENCE["grad_x"])


def test_the_order_of_factors_for_wide_layers_gives_the_same_gradient(layer, monkeypatch):
    monkeypatch.setattr("otgm.nn.products.WIDE", 1)
    test_frozen_weights_still_pass_a_gradient_to_the_input(layer)


@pytest.mark.parametrize(
    ("given", "weights", "result"),
    [
        (torch.bool, torch.float32, torch.float32),
        (torch.int64, torch.float32, torch.float32),
        (torch.bfloat16, torch.float32, torch.float32),
        (torch.float32, torch.float64, torch.float64),
        (torch.float64, torch.float32, torch.float64),
        (torch.float16, torch.float16, torch.float16),
    ],
)
def test_any_types_give_the_double_answer_rounded(layer, given, weights, result):
    inputs = X > 0, (4 * PSEUDO).round() > 2, torch.arange(36) % 3 > 0

    def output_and_gradient(dtype, edges):
        x, pseudo, gates = (tensor.to(dtype) for tensor in inputs)
        out = layer(x, SplineBasis(edges, pseudo, len(x)), gates)
        return out, torch.autograd.grad(out.sum(), layer.root)[0]

    layer.to(weights)
    out, gradient = output_and_gradient(given, EDGES.to(torch.int16))
    layer.double()
    expected = output_and_gradient(torch.float64, EDGES)
    torch.testing.assert_close((out, gradient), (expected[0].to(result), expected[1].to(weights)))


def test_initial_weights_scale_with_the_width():
    assert SplineConv(64, 64).weight.abs().max().item() == pytest.approx(1 / 40, rel=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SplineBasis(EDGES, PSEUDO, 5), "outside 0 to 4"),
        (lambda: SplineBasis(EDGES.T, PSEUDO, 10), r"must be \(2,E\)"),
        (lambda: SplineBasis(EDGES, PSEUDO * torch.nan, 10), "NaN"),
        (lambda: SplineBasis(EDGES / 2, PSEUDO, 10), "whole numbers"),
        (lambda: SplineConv(5, 4)(X, SplineBasis(EDGES, PSEUDO, 10)), r"shape \(N,5\)"),
        (lambda: SplineConv(6, 4)(X[:9], SplineBasis(EDGES, PSEUDO, 10)), "for 10 nodes"),
        (lambda: SplineConv(6, 4)(X, SplineBasis(EDGES, PSEUDO, 10), torch.ones(1)), "one gate each"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(OtgmError, match=message):
        call()

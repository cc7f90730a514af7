"""Trains a layer beside PyTorch's, in F64, from the same weights."""

import copy

import numpy as np
import pytest

import dfpy as df
from dfpy import nn, optim
from tests.helpers import tensor

torch = pytest.importorskip("torch", reason='install the "peers" extra')

STEPS = 20


def call(layer, *inputs):
    return layer(*inputs)


def assert_matches(ours, theirs, *inputs, call_ours=call, call_theirs=call, device="cpu"):
    """Outputs, gradients and state agree at each of 20 steps of SGD, and then in evaluation.

    `inputs` are NumPy arrays, of which the first is traced. Each `call_` function takes the layer
    and the inputs, and gives one tensor. The float inputs are trained too, so that a layer without
    parameters has a trajectory.
    """
    ours, theirs = ours.astype(df.F64).to(device), copy.deepcopy(theirs).double()
    ours.load_state_dict(theirs.state_dict())
    our_inputs = [_input(array, device) for array in inputs]
    their_inputs = [torch.tensor(array, requires_grad=array.dtype.kind == "f") for array in inputs]
    pairs = [(ours.named_parameters()[name], p) for name, p in theirs.named_parameters()]
    assert len(pairs) == len(ours.parameters())
    pairs += [(a, b) for a, b in zip(our_inputs, their_inputs) if b.requires_grad]
    our_optimizer = optim.SGD([a for a, _ in pairs], lr=0.01, momentum=0.5)
    their_optimizer = torch.optim.SGD([b for _, b in pairs], lr=0.01, momentum=0.5)

    rng = np.random.default_rng(0)
    for _ in range(STEPS):
        y = call_ours(ours, our_inputs[0].trace(), *our_inputs[1:])
        expected = call_theirs(theirs, *their_inputs)
        assert_close(y, expected)
        upstream = rng.standard_normal(y.shape)
        grads = (y * tensor(upstream, df.F64, device)).sum().backward()
        their_optimizer.zero_grad()
        expected.backward(torch.tensor(upstream))
        for a, b in pairs:
            assert_close(grads[a], b.grad)
        our_optimizer.update(grads)
        their_optimizer.step()
    for name, value in theirs.state_dict().items():
        assert_close(ours.state_dict()[name], value)
    assert_close(call_ours(ours, *our_inputs), call_theirs(theirs.eval(), *their_inputs))


def assert_close(ours, theirs):
    assert ours.shape == tuple(theirs.shape)
    np.testing.assert_allclose(ours.numpy(), theirs.detach().numpy(), rtol=1e-8, atol=1e-10)


def _input(array, device):
    made = tensor(array, {"f": df.F64, "i": df.I64, "b": df.Bool}[array.dtype.kind], device)
    return nn.parameter(made) if made.dtype is df.F64 else made

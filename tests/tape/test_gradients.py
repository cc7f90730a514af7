"""The `Gradients` store."""

import math

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from dfpy._backends import CPU
from dfpy._ops.matmul import Matmul
from tests.helpers import tensor


def test_missing_gradients():
    x, other = tensor([1, 2]), tensor([1, 2])
    hidden = x.trace().exp()
    grads = hidden.sum().backward()
    assert x in grads
    assert other not in grads
    with pytest.raises(df.MissingGradientError, match="did not reach the loss"):
        grads[other]
    with pytest.raises(KeyError, match=r"recorded value.*wrt="):
        grads[hidden]


def test_wrt_keeps_only_what_it_names_and_skips_the_rest(monkeypatch):
    first, second, x = nn.Linear(3, 3), nn.Linear(3, 3), df.Tensor2D.ones(2, 3)
    everything = second(first(x.trace())).sum().backward()
    loss = second(first(x.trace())).sum()
    products, matmul = [], CPU.kernels[Matmul]
    monkeypatch.setitem(CPU.kernels, Matmul, lambda *xs: products.append(xs) or matmul(*xs))
    grads = loss.backward(wrt=[second, first.bias])
    assert len(products) == 2  # of the four that all the gradients take
    assert [t in grads for t in (x, first.weight, first.bias, second.weight)] == [0, 0, 1, 1]
    assert grads[first.bias].tolist() == everything[first.bias].tolist()


def test_accumulating_and_scaling():
    a, b = nn.parameter(tensor([1, 2])), tensor([3, 4])
    first, second = (a.trace() * b).sum().backward(), a.trace().square().sum().backward()
    total = sum([first, second], df.Gradients())
    assert (total / 2)[a].tolist() == [2.5, 4]
    assert (np.float32(3) * total)[b].tolist() == [3, 6]
    assert first[a].tolist() == [3, 4]


def test_clipping_measures_parameters_alone():
    w, x = nn.parameter(tensor([100, 100])), tensor([3, 4])
    grads = (x.trace() * w[::-1][::-1]).sum().backward()
    assert grads.norm() == 5
    assert grads.clip_norm(1)[w].tolist() == pytest.approx([0.6, 0.8])
    assert grads.clip_norm(1)[x].tolist() == pytest.approx([20, 20])
    assert grads.clip_norm(6)[w].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("dtype", "size"), [(df.F32, 1e30), (df.F32, 1e-30), (df.F16, 1024), (df.F32, 0)]
)
def test_the_norm_of_data_gradients_stays_in_range(dtype, size):
    x = tensor([1, 1], dtype)
    grads = (x[::-1].trace() * size).sum().backward()
    assert grads.norm() == pytest.approx(math.sqrt(2) * size, rel=1e-6, abs=0)


def test_a_view_is_not_measured_beside_its_base():
    v = tensor([[1, 1, 1, 1]]).reshape(2, 2)
    flipped = v.T
    assert flipped.trace().sum().backward(wrt=[v, flipped]).norm() == 2


def test_the_gradients_of_many_slices_are_placed_at_once(monkeypatch):
    x, filled, full = df.Tensor2D.ones(50, 3), [], CPU.full
    t = x.trace() * 2
    total = t.fork().sum(0)
    for row in range(50):
        total += t.ref[row] if row else t.ref[1]
    monkeypatch.setattr(
        CPU, "full", lambda shape, *rest: filled.append(shape) or full(shape, *rest)
    )
    assert total.sum().backward()[x][:3, 0].tolist() == [2, 6, 4]
    assert filled.count((50, 3)) == 1

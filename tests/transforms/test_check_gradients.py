import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from dfpy.testing import check_gradients
from tests.helpers import tensor


@pytest.fixture
def x(rng):
    return tensor(rng.uniform(0.5, 2, (2, 3)), df.F64)


def test_right_derivatives_pass_and_parameters_are_kept(x):
    model = nn.Sequential(nn.Linear(3, 20, dtype=df.F64), nn.Tanh())
    loss = model(x.trace()).sum()
    check_gradients(model, x, order=3)
    check_gradients(lambda t, y: (t / y).softmax(), x, x.square())
    check_gradients(nn.Embedding(5, 2, dtype=df.F64), tensor([1, 1, 4], df.I64))
    assert loss.backward()[model.layers[0].weight].shape == (20, 3)  # still the current value


def test_a_wrong_first_derivative_is_named(x):
    with pytest.raises(AssertionError, match=r"order 1 in argument 1, at \[0, 0\]"):
        check_gradients(lambda t, y: t * y.detach(), x, x)


def test_a_wrong_second_derivative_is_named(x):
    def linearised_square(t):
        at = t.detach()
        return (t - at) * (2 * at) + at.square()

    check_gradients(linearised_square, x, order=1)
    with pytest.raises(df.GradientCheckError, match="order 2 in argument 0"):
        check_gradients(linearised_square, x)


def test_one_wrong_element_among_many_parameters_is_found(x):
    w = nn.parameter(df.Tensor1D.ones(5000, dtype=df.F64))
    is_kept = tensor(np.arange(5000) != 1234, df.Bool)

    def f(t):
        return t.sum() * w.trace(on=t).where(is_kept, w.detach()).sum().ref

    with pytest.raises(df.GradientCheckError, match=r"wrt\[0\], along a random direction"):
        check_gradients(f, x, wrt=w)
    assert (w.numpy() == 1).all()


def test_wrong_uses(x):
    with pytest.raises(df.DTypeError, match="weight is F32"):
        check_gradients(nn.Linear(3, 2), x)
    with pytest.raises(df.GradientCheckError, match="rng="):
        check_gradients(lambda t: t * df.Tensor2D.rand(2, 3, dtype=df.F64), x)
    with pytest.raises(df.ArgumentError, match="step"):
        check_gradients(lambda t: t, x, step=0)
    with pytest.raises(df.ArgumentError, match="order"):
        check_gradients(lambda t: t, x, order=0)
    with pytest.raises(df.ArgumentError, match="parameters"):
        check_gradients(lambda t: t, x, wrt=[x])

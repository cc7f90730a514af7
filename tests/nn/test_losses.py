"""The losses at the edges of their range. `tests/ops/records` has the ordinary values."""

import math

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from tests.helpers import tensor

BCE, INF, LOG_2 = nn.binary_cross_entropy_with_logits, math.inf, math.log(2)


@pytest.mark.parametrize(
    ("loss", "prediction", "target", "value", "gradient"),
    [
        (nn.rmse, [1, 2], [1, 2], 0, [0, 0]),
        (nn.rmse, [1e30, -1e30], [0, 0], 1e30, [0.5, -0.5]),
        (nn.rmse, [1e-30, -1e-30], [0, 0], 1e-30, [0.5, -0.5]),
        (nn.mae, [1, 3], [1, 2], 0.5, [0, 0.5]),
        (nn.huber, [1e30, 0], [0, 0], 5e29, [0.5, 0]),
        (lambda x, y: nn.smooth_l1(x, y, beta=0), [1, 3], [1, 2], 0.5, [0, 0.5]),
        (BCE, [0], [0.25], LOG_2, [0.25]),
        (BCE, [30, -30], [1, 0], math.exp(-30), [-math.exp(-30) / 2, math.exp(-30) / 2]),
        (BCE, [1e30, -1e30], [0, 1], 1e30, [0.5, -0.5]),
        (BCE, [INF, -INF], [1, 0], 0, [0, 0]),
        (nn.cross_entropy, [1e8, 1e8], [0, 1], LOG_2, [0.5, -0.5]),
        (nn.cross_entropy, [0, 0, -INF], [0, 1, 0], LOG_2, [0.5, -0.5, 0]),
        (nn.kl_div, [0, 0, -INF], [0, 1, 0], LOG_2, [0.5, -0.5, 0]),
    ],
)
def test_value_and_gradient(loss, prediction, target, value, gradient, device):
    x = tensor(prediction, device=device)
    result = loss(x.trace(), tensor(target, device=device))
    np.testing.assert_allclose(result.item(), value, rtol=1e-6)
    np.testing.assert_allclose(result.backward()[x].numpy(), gradient, rtol=1e-6)


@pytest.mark.parametrize(("loss", "curvature"), [(BCE, 0.25), (nn.huber, 1), (nn.rmse, 0)])
def test_the_second_derivative_at_0(loss, curvature):
    zero = tensor([0.0])
    assert df.hessian(lambda x: loss(x, zero), zero).tolist() == [[curvature]]


def test_a_teacher_whose_probability_underflows_gets_a_finite_gradient():
    student, teacher = tensor([0.0, 0.0]).trace(), tensor([0.0, -200.0])
    loss = nn.kl_div(student, teacher.trace(on=student).softmax().ref)
    assert loss.backward()[teacher].tolist() == [0, 0]


@pytest.mark.parametrize("loss", [nn.rmse, nn.mae, nn.huber, BCE, nn.cross_entropy, nn.kl_div])
def test_the_mean_of_no_rows_is_nan(loss, device):
    x, target = (df.Tensor2D.zeros(0, 3, device=device) for _ in range(2))
    result = loss(x.trace(), target)
    assert math.isnan(result.item())
    assert result.backward()[x].shape == (0, 3)


def test_an_ignored_class_need_not_be_in_range():
    logits, labels = tensor([[0.0, 0.0], [5.0, 1.0]]), tensor([1, -100], df.I64)
    assert nn.cross_entropy(logits, labels, ignore_index=-100).item() == pytest.approx(LOG_2)
    with pytest.raises(IndexError):
        nn.cross_entropy(logits, labels)

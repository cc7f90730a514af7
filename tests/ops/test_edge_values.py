"""Values that libraries have got wrong. Rows are repeated to reach the kernels as well as NumPy."""

import math

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from tests.helpers import tensor

INF, NAN = math.inf, math.nan


def class_one(x):
    return nn.cross_entropy(x, df.Tensor1D.ones(len(x), dtype=df.I64, device=x.device)) * len(x)


def along(x, row):
    return tensor([row] * len(x), x.dtype, x.device)


# An operation on rows, a row, its result, and the gradient of the summed result.
CASES = {
    "masked softmax": (lambda x: x.softmax(), [-INF, -INF], [0, 0], [0, 0]),
    "half-masked softmax": (lambda x: x.softmax(), [-INF, 3], [0, 1], [0, 0]),
    "large softmax": (lambda x: x.softmax(), [3e38, -3e38], [1, 0], [0, 0]),
    "large log_softmax": (lambda x: x.log_softmax(), [1e8, 1e8], [-math.log(2)] * 2, [0, 0]),
    "masked logsumexp": (lambda x: x.logsumexp(1), [-INF, -INF], -INF, [0, 0]),
    "large logsumexp": (lambda x: x.logsumexp(1), [1e8, 1e8], 1e8, [0.5, 0.5]),
    "far sigmoid": (lambda x: x.sigmoid(), [-200, 200], [0, 1], [0, 0]),
    "std of equals": (lambda x: x.std(1), [0.1, 0.1, 0.1], 0, [0, 0, 0]),
    "var far from 0": (lambda x: x.var(1), [10000, 10001, 10002], 2 / 3, [-2 / 3, 0, 2 / 3]),
    "large std": (lambda x: x.std(1), [1e20, -1e20], 1e20, [0.5, -0.5]),
    "small std": (lambda x: x.std(1), [1e-25, -1e-25], 1e-25, [0.5, -0.5]),
    "large var": (lambda x: x.var(1), [2e19, 0, 0, 0], 7.5e37, [7.5e18, *[-2.5e18] * 3]),
    "wide std of equals": (lambda x: (x.astype(df.F64) / 10).std(1), [1] * 7, 0, [0] * 7),
    "steep power": (lambda x: x**-0.25, [2.0**-103], [2**25.75], [-(2**126.75)]),
    "layer norm far from 0": (
        lambda x: x.normalize(eps=0) * along(x, [0, 0, 1]),
        [10000, 10001, 10002],
        [0, 0, 1.5**0.5],
        [1.5**0.5 / 6, -(1.5**0.5) / 3, 1.5**0.5 / 6],
    ),
    "large layer norm": (lambda x: x.normalize(), [3e38, -3e38], [1, -1], [0, 0]),
    "layer norm of equals": (
        lambda x: x.normalize(eps=0.25, weight=along(x, [1, 3])[0]),
        [3e38, 3e38],
        [0, 0],
        [-2, 2],
    ),
    "layer norm of equals, with no eps": (lambda x: x.normalize(eps=0), [7, 7], [0, 0], [0, 0]),
    "large RMS norm": (lambda x: x.rms_normalize(), [1e30, -1e30], [1, -1], [1e-30, 1e-30]),
    "RMS norm of zeros": (lambda x: x.rms_normalize(eps=0.25), [0, 0], [0, 0], [2, 2]),
    "dropping nothing": (lambda x: x.dropout(0), [-1, INF], [-1, INF], [1, 1]),
    "dropping everything": (lambda x: x.dropout(1), [-1, INF], [0, 0], [0, 0]),
    "large mean": (lambda x: x.mean(1), [3e38, 3e38], 3e38, [0.5, 0.5]),
    "tied max": (lambda x: x.max(1), [2, 2, 1], 2, [0.5, 0.5, 0]),
    "tied min": (lambda x: x.min(1), [-INF, -INF, 1], -INF, [0.5, 0.5, 0]),
    "relu at 0": (lambda x: x.relu(), [0, -INF, INF], [0, 0, INF], [0, 0, 1]),
    "abs at 0": (lambda x: x.abs(), [0, -2], [0, 2], [0, -1]),
    "power 0": (lambda x: x**0, [0, 2], [1, 1], [0, 0]),
    "powers of 0": (lambda x: 0**x, [1, 2], [0, 0], [0, 0]),
    "negative base": (lambda x: x**3, [-2, 0], [-8, 0], [12, 0]),
    "small divisor": (lambda x: 1e-30 / x, [1e-30], [1], [-1e30]),
    "large divisor": (lambda x: 1e30 / x, [1e30], [1], [-1e-30]),
}


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize("case", CASES)
def test_value_and_gradient(case, rows, device):
    operation, row, value, gradient = CASES[case]
    x = tensor([row] * rows, device=device)
    y = operation(x.trace())
    np.testing.assert_allclose(y.numpy(), [value] * rows, rtol=1e-6)
    np.testing.assert_allclose(y.sum().backward()[x].numpy(), [gradient] * rows, rtol=1e-6)


ULP = 2.0**-52
WIDE_CASES = {
    "mean": (lambda x: x.mean(1), [1.5e308, 1.5e308], 1.5e308, [0.5, 0.5]),
    "sum": (lambda x: x.sum(1), [1e308, 1e308, -1e308], 1e308, [1, 1, 1]),
    "large std": (lambda x: x.std(1), [1.5e308, -1.5e308], 1.5e308, [0.5, -0.5]),
    "small std": (lambda x: x.std(1), [1e-300, -1e-300], 1e-300, [0.5, -0.5]),
    "var": (lambda x: x.var(1), [2e154, 0, 0, 0], 7.5e307, [7.5e153, *[-2.5e153] * 3]),
    "var of neighbours": (lambda x: x.var(1), [1, 1 + ULP], ULP**2 / 4, [-ULP / 2, ULP / 2]),
    "std of large equals": (lambda x: x.std(1), [1.7e308] * 3, 0, [0] * 3),
    "layer norm": (lambda x: x.normalize(), [1.5e308, -1.5e308], [1, -1], [0, 0]),
    "RMS norm": (lambda x: x.rms_normalize(), [1e200, -1e200], [1, -1], [1e-200, 1e-200]),
}


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize("case", WIDE_CASES)
def test_float64_overflows_only_where_the_true_value_does(case, rows, device):
    operation, row, value, gradient = WIDE_CASES[case]
    x = tensor([row] * rows, df.F64, device)
    y = operation(x.trace())
    np.testing.assert_allclose(y.numpy(), [value] * rows, rtol=1e-15)
    np.testing.assert_allclose(y.sum().backward()[x].numpy(), [gradient] * rows, rtol=1e-15)


def test_a_long_float64_mean_does_not_overflow(device):
    x = df.Tensor2D.full(100_000, 3, value=2.0**1023, dtype=df.F64, device=device)
    assert x.mean(0).tolist() == [x.mean().item()] * 3 == [2.0**1023] * 3


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize("column", [[10000, 10001, 10002], [-3e38, 0, 3e38]])
def test_layer_and_batch_norm_of_far_values(column, rows, device):
    x = tensor([column] * rows, device=device)
    for result in (x.normalize(), x.T.batch_norm().T):
        np.testing.assert_allclose(result.numpy(), [[-1.2247, 0, 1.2247]] * rows, 1e-4)


def test_batch_statistics_of_one_sample_are_refused():
    with pytest.raises(df.ShapeError, match="one sample"):
        df.Tensor2D.ones(1, 3).trace().batch_norm()


@pytest.mark.parametrize("rows", [20, 100])
def test_dropout_gives_gradient_to_what_it_kept_even_if_that_is_zero(rows, device):
    x = tensor([[-1, 0]] * rows, device=device)
    kept = df.ones_like(x).dropout(rng=0, training=True).numpy()
    assert set(kept[:, 1]) == {0, 2}
    np.testing.assert_array_equal(x.trace().dropout(rng=0).sum().backward()[x].numpy(), kept)


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize(
    ("row", "value", "gradient"),
    [([1e8, 1e8], math.log(2), [0.5, -0.5]), ([-INF, 5], 0, [0, 0]), ([1000, 0], 1000, [1, -1])],
)
def test_cross_entropy_of_extreme_logits(row, value, gradient, rows, device):
    x = tensor([row] * rows, device=device)
    loss = class_one(x.trace())
    assert loss.item() == pytest.approx(value * rows, rel=1e-6)
    np.testing.assert_allclose(loss.backward()[x].numpy(), [gradient] * rows, rtol=1e-6)


@pytest.mark.parametrize("shape", [(1, 2), (100, 37), (2, 200_000)])
@pytest.mark.parametrize(
    "operation",
    [
        *(
            lambda x, name=name: getattr(x, name)()
            for name in ("relu", "tanh", "sigmoid", "softmax")
        ),
        *(lambda x, name=name: getattr(x, name)() for name in ("max", "min", "std", "logsumexp")),
        *(lambda x, name=name: getattr(x, name)() for name in ("normalize", "rms_normalize")),
        *(
            lambda x, name=name: getattr(x, name)(0)
            for name in ("max", "min", "minimum", "maximum")
        ),
        lambda x: df.minimum(0, x),
        lambda x: df.maximum(9, x),
        lambda x: x @ df.zeros_like(x).T,
        class_one,
    ],
)
def test_nan_propagates(operation, shape, device):
    for position in (0, -1):
        data = np.ones(shape)
        data[position, position] = NAN
        assert np.isnan(operation(tensor(data, device=device)).numpy()).any()


def test_an_unchosen_infinity_does_not_reach_the_gradient():
    x = tensor([1.0, -1.0])
    assert (x.trace().relu() * tensor([1, INF])).sum().backward()[x].tolist() == [1, 0]


def test_reductions_of_nothing():
    empty = df.Tensor2D.zeros(0, 2)
    assert empty.sum(0).tolist() == [0, 0]
    assert empty.logsumexp(0).tolist() == [-INF, -INF]
    assert all(math.isnan(each().item()) for each in (empty.mean, empty.var, empty.std))
    assert empty.max(1).shape == empty.argmax(1).shape == (0,)
    for name in ("max", "min", "argmax", "argmin"):
        with pytest.raises(df.ShapeError, match="empty axis"):
            getattr(empty, name)(0)


@pytest.mark.parametrize("value", [-1, -INF])
def test_padding_never_wins_a_pool_and_the_first_winner_takes_all(value):
    x = df.Tensor4D.full(1, 1, 2, 2, value=value)
    pooled = x.trace().max_pool2d(3, stride=1, padding=1)
    assert pooled.tolist() == x.tolist()
    assert pooled.sum().backward()[x].tolist() == [[[[4, 0], [0, 0]]]]


def test_nan_wins_a_pool():
    assert math.isnan(tensor([[[1, NAN], [3, 2]]]).max_pool2d(2).sum().item())


def test_a_repeated_index_adds_its_gradients():
    x = tensor([1, 1])
    assert (x.trace().take([0, 0]) * tensor([2, 3])).sum().backward()[x].tolist() == [5, 0]


def test_half_floats_compare_with_the_nearest_half():
    x = tensor([0.1], df.F16)
    assert [compare(0.1).tolist() for compare in (x.eq, x.lt, x.gt)] == [[True], [False], [False]]
    assert x.lt(1e9).tolist() == [True]


def test_mse_of_half_floats_is_computed_wide():
    x = df.Tensor1D.full(3_000_000, value=100, dtype=df.F16)
    gradient = nn.mse(x.trace(), df.zeros_like(x)).backward()[x]
    assert gradient[0].item() == pytest.approx(200 / 3e6, rel=1e-3)
    outlier = tensor([300] + [0] * 99, df.F16)
    assert nn.mse(outlier, df.zeros_like(outlier)).item() == 900


def test_no_numpy_error_setting_gets_in_the_way():
    with np.errstate(all="raise"):
        assert df.Tensor1D.randn(100_000, rng=0, dtype=df.F16).std().item() == pytest.approx(
            1, 0.01
        )


def test_take_reads_only_what_it_picks():
    assert tensor([1, 2]).broadcast(2**40, axis=0).take([5]).tolist() == [[1, 2]]


@pytest.mark.parametrize("layer", [nn.Mish(), nn.ELU(0), nn.LeakyReLU(0), nn.PReLU(init=0)])
def test_activations_take_their_limits(layer):
    x = tensor([-np.inf, np.inf])
    y = layer(x.trace())
    assert (y.tolist(), y.sum().backward()[x].tolist()) == ([0, np.inf], [0, 1])

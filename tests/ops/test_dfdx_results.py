"""The results that dfdx's own tests give for the binary operations."""

import operator

import numpy as np
import pytest

import dfpy as df
from tests.helpers import tensor, ulps

A, B = [1, 2, 3], [1, -1, 0]
P, Q = [[-1, 0, 1], [3, 4, -5]], [[0, 0, -1], [3, -4, 5]]
THIRDS = np.full(3, 1 / 3)

# The operation, its left and right operands, the reduction, the value, and both gradients.
TABLE = [
    (df.add, 1, 1, "sum", 2, 1, 1),
    (df.sub, 1, 1, "sum", 0, 1, -1),
    (df.mul, 2, 3, "sum", 6, 3, 2),
    (df.div, 4, 2, "sum", 2, 0.5, -1),
    (df.add, A, B, "mean", [2, 1, 3], THIRDS, THIRDS),
    (df.sub, B, A, "mean", [0, -3, -3], THIRDS, -THIRDS),
    (df.mul, A, B, "mean", [1, -2, 0], [1 / 3, -1 / 3, 0], [1 / 3, 2 / 3, 1]),
    (df.div, B, A, "mean", [1, -0.5, 0], [1 / 3, 1 / 6, 1 / 9], [-1 / 3, 1 / 12, 0]),
    (
        df.minimum,
        P,
        Q,
        "sum",
        [[-1, 0, -1], [3, -4, -5]],
        [[1, 0.5, 0], [0.5, 0, 1]],
        [[0, 0.5, 1], [0.5, 1, 0]],
    ),
    (
        df.maximum,
        P,
        Q,
        "sum",
        [[0, 0, 1], [3, 4, 5]],
        [[0, 0.5, 1], [0.5, 1, 0]],
        [[1, 0.5, 0], [0.5, 0, 1]],
    ),
]


@pytest.mark.parametrize("dtype", [df.F32, df.F64])
@pytest.mark.parametrize("row", TABLE)
def test_to_two_ulp(row, dtype, device):
    operation, left, right, reduction, *expected = row
    left, right = tensor(left, dtype, device), tensor(right, dtype, device)
    result = operation(left.trace(), right)
    grads = getattr(result, reduction)().backward()
    for actual, exact in zip((result, grads[left], grads[right]), expected):
        assert ulps(actual.numpy(), exact).max() <= 2


@pytest.mark.parametrize("number", [3, 3.0, np.float32(3), np.float64(3), np.int8(3)], ids=repr)
@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_operators_take_a_number_on_either_side(operation, number):
    x = tensor([1, 2, 4])
    for operands, plain in (((x, number), (x.numpy(), 3)), ((number, x), (3, x.numpy()))):
        result = operation(*operands)
        assert type(result) is df.Tensor1D
        assert result.dtype is df.F32
        assert result.tolist() == operation(*plain).tolist()

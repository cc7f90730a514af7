"""Small convolutions run in NumPy eagerly and in kernels under jit, and must agree."""

import numpy as np
import pytest

import dfpy as df
from tests.helpers import tensor


def test_an_infinite_weight_reaches_only_the_pixels_under_it():
    def gradient(x, w):
        return x.trace().conv1d(w).sum().backward()[x]

    operands = tensor(np.ones((1, 1, 5))), tensor([[[np.inf, 1, 1]]])
    for f in (gradient, df.jit(gradient)):
        assert f(*operands).tolist() == [[[np.inf] * 3 + [2, 1]]]


def random_case(rng):
    groups, kernel = rng.integers(1, 3), rng.integers(1, 4, 2)
    settings = {name: int(rng.integers(1, 3)) for name in ("stride", "dilation")}
    settings |= {"groups": int(groups), "padding": int(rng.integers(0, 2))}
    is_transposed = rng.random() < 0.5
    shapes = (1, 2, *rng.integers(5, 7, 2)), (2, 2 // groups, *kernel), (2,)

    def run(x, w, b):
        t = x.trace()
        y = (t.conv_transpose2d if is_transposed else t.conv2d)(w, b, **settings)
        grads = y.fork().sum().backward()
        return y.detach(), grads[x], grads[w], grads[b]

    return run, [rng.integers(-64, 64, shape) / 16 for shape in shapes]


@pytest.mark.parametrize("seed", range(12))
def test_float16_is_rounded_once(seed):
    run, arrays = random_case(np.random.default_rng(seed))
    arrays[0] *= 37
    halves = [tensor(each, df.F16) for each in arrays]
    exact = run(*[each.astype(df.F64).detach() for each in halves])
    for f in (run, df.jit(run)):
        assert [x.tolist() for x in f(*halves)] == [x.astype(df.F16).tolist() for x in exact]


@pytest.mark.parametrize("seed", range(24))
def test_what_is_not_finite_goes_to_the_same_places(seed):
    rng = np.random.default_rng(seed)
    run, arrays = random_case(rng)
    spoiled = arrays[seed % 2]
    spoiled.flat[rng.integers(spoiled.size)] = rng.choice([np.inf, -np.inf, np.nan])
    operands = [tensor(each) for each in arrays]
    for actual, expected in zip(df.jit(run)(*operands), run(*operands)):
        np.testing.assert_array_equal(actual.numpy(), expected.numpy())

"""On large tensors, a run of pointwise operations is differentiated in one pass."""

import numpy as np
import pytest

import dfpy as df
from dfpy._core import backward
from tests.helpers import tensor


def _shared(t, b, mask):
    u = (t * b).tanh()
    return (u.fork().sigmoid() * u.ref + t.ref).maximum(b), [u.ref]


RUNS = {
    "a line": lambda t, b, mask: (((t * b).tanh().maximum(b).sigmoid() - b).square(), []),
    "only sums": lambda t, b, mask: (t + b + b.detach() + 1, []),
    "equal gradients": lambda t, b, mask: ((t + b).exp(), []),
    "numbers and a mask": lambda t, b, mask: ((2 * t - 3).where(mask, b).clamp(-1, 2) ** 2, []),
    "a zero gradient": lambda t, b, mask: ((t.sin() * b).floor() + b, []),
    "a view": lambda t, b, mask: ((t * b[0].broadcast_like(t)).relu() * b, []),
    "a value used twice": lambda t, b, mask: (_shared(t, b, mask)[0], []),
    "a value that is kept": _shared,
    "longer than one pass": lambda t, b, mask: (sum([b] * 30, t.sin()).cos(), []),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gives_the_gradients_of_its_operations(name, device, rng, monkeypatch):
    shape = 257, backward.CHAINS_FROM // 256
    a, b = (tensor(each, device=device) for each in rng.standard_normal((2, *shape)))
    mask = tensor(rng.random(shape) < 0.5, df.Bool, device)

    def gradients():
        result, inner = RUNS[name](a.trace(), b, mask)
        grads = result.sum().backward(wrt=[a, b, *inner])
        return [grads[each].to("cpu").numpy() for each in (a, b, *inner)]

    fused = gradients()
    monkeypatch.setattr(backward, "CHAINS_FROM", np.inf)
    np.testing.assert_allclose(fused, gradients(), rtol=1e-5, atol=1e-6)


def test_a_fused_run_matches_the_formula(rng):
    x, y = rng.standard_normal((2, backward.CHAINS_FROM))
    a, b = tensor(x, df.F64), tensor(y, df.F64)
    grads = ((a.trace() * b).sin() * a).sum().backward()
    np.testing.assert_allclose(grads[a], np.sin(x * y) + x * y * np.cos(x * y), atol=1e-14)
    np.testing.assert_allclose(grads[b], x * x * np.cos(x * y), atol=1e-14)


def test_a_value_computed_off_the_tape_is_noticed_inside_a_run(rng):
    a = tensor(rng.standard_normal(backward.CHAINS_FROM))
    grads = (a.trace() * a.exp()).tanh().sum().backward(wrt=a)
    with pytest.raises(df.LostGradientError):
        grads[a]

"""Clipping and accumulating gradients."""

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from dfpy._backends import CPU
from tests.helpers import PLAIN, tensor


def gradients(*arrays, dtype=df.F32, device=CPU):
    """Parameters, and a store in which their gradients are `arrays`."""
    parameters = [nn.parameter(tensor(np.ones_like(each), dtype, device)) for each in arrays]
    losses = [(p.trace() * tensor(a, dtype, device)).sum() for p, a in zip(parameters, arrays)]
    return parameters, sum([loss.backward() for loss in losses], df.Gradients())


@pytest.mark.parametrize(
    ("dtype", "size"), [(df.F64, 1), (df.F32, 1), (df.F32, 1e30), (df.F32, 1e-25), (df.F16, 1e3)]
)
def test_clip_norm_reads_nothing_on_the_host(dtype, size, device, rng, monkeypatch):
    shapes = [(), (0,), (3, 5), (129, 129), (300, 500)]
    arrays = [size * rng.standard_normal(shape) for shape in shapes]
    parameters, grads = gradients(*arrays, dtype=dtype, device=device)
    norm, limit = np.sqrt(sum((each**2).sum() for each in arrays)), min(size, 1) * 100
    with monkeypatch.context() as patch:
        patch.setattr(device, "to_host", None)
        clipped, kept = grads.clip_norm(limit), grads.clip_norm(2 * norm)
    precision = np.finfo(dtype._numpy)
    for parameter, array in zip(parameters, arrays):
        np.testing.assert_allclose(
            clipped[parameter], array * (limit / norm), 4 * precision.eps, precision.tiny
        )
        np.testing.assert_array_equal(kept[parameter], grads[parameter])


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_a_norm_that_is_not_finite_makes_every_gradient_nan(bad, device):
    parameters, grads = gradients([1.0, bad], [2.0], device=device)
    assert not np.isfinite(grads.norm())
    assert all(np.isnan(grads.clip_norm(1)[p].numpy()).all() for p in parameters)


def test_clipping_nothing(device):
    (w,), grads = gradients([0.0], device=device)
    assert grads.clip_norm(0)[w].tolist() == [0]
    assert df.Gradients().clip_norm(1).clip_value(1).norm() == 0


def test_one_norm_spans_devices_and_types():
    (a,), first = gradients([3.0])
    (b,), second = gradients([4.0], dtype=df.F64, device=PLAIN)
    clipped = (first + second).clip_norm(2.5)
    assert (clipped[a].tolist(), clipped[b].tolist(), clipped[b].device) == ([1.5], [2], PLAIN)


def test_clip_value(device):
    (w,), grads = gradients([-np.inf, -3, 0.5, 3, np.nan] * 20, device=device)
    np.testing.assert_array_equal(grads.clip_value(2)[w], [-2, -2, 0.5, 2, np.nan] * 20)
    with pytest.raises(df.ArgumentError, match="clip_value: max_value is -1"):
        grads.clip_value(-1)


def test_accumulating_equals_one_big_batch(rng):
    model = nn.Sequential(nn.Linear(4, 6, dtype=df.F64), nn.Tanh(), nn.Linear(6, 3, dtype=df.F64))
    x, y = tensor(rng.standard_normal((10, 4)), df.F64), tensor(rng.integers(3, size=10), df.I64)

    def of(rows):
        return nn.cross_entropy(model(x[rows].trace()), y[rows]).backward(wrt=model)

    whole, total = of(slice(None)), df.Gradients()
    for start in range(0, 10, 4):
        total += of(slice(start, start + 4)) * min(4, 10 - start)
    for parameter in model.parameters():
        np.testing.assert_allclose((total / 10)[parameter], whole[parameter], rtol=1e-11)

"""Every operation, with its gradients, gives the same jitted as eagerly."""

import numpy as np
import pytest

import dfpy as df
from tests.helpers import tensor
from tests.ops.records import RECORDS

ONE_OF_EACH = list({record.name: record for record in RECORDS}.values())
EVERY_CASE = [pytest.param(record, True, marks=pytest.mark.slow) for record in RECORDS]


@pytest.mark.parametrize(
    ("record", "is_thorough"), [(record, False) for record in ONE_OF_EACH] + EVERY_CASE, ids=str
)
def test_jitted_equals_eager(record, is_thorough, rng):
    def f(x, *others):
        y = record.run(x.trace(), *others)
        if record.is_constant:
            return [y]
        grads = y.fork().square().sum().backward()
        return [y.detach(), *(grads[operand] for operand in (x, *others))]

    for shapes in record.shapes if is_thorough else record.shapes[-1:]:
        jitted = df.jit(f)
        for dtype in (df.F32, df.F32, df.F16) if is_thorough else (df.F32, df.F32):
            operands = [tensor(array, dtype) for array in record.draw(shapes, rng)]
            for actual, expected in zip(jitted(*operands), f(*operands), strict=True):
                assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
                wanted = expected.numpy().astype(float)
                scale = abs(wanted[np.isfinite(wanted)]).max(initial=1)
                error = scale * (1e-5 if dtype is df.F32 else 4e-3)
                np.testing.assert_allclose(actual.numpy().astype(float), wanted, 0, error)


def test_the_variance_of_one_element():
    def f(x):
        return x.trace().var().backward()[x]

    assert df.jit(f)(tensor(3)).item() == f(tensor(3)).item() == 0

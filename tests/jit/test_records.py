"""Every operation, with its gradients, gives the same jitted as eagerly."""

import sys

import numpy as np
import pytest

import dfpy as df
from tests.helpers import INTEGERS, tensor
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


def calls_into_python(f, *operands):
    """How many steps of the compiled function are left to NumPy."""
    jitted, names = df.jit(f), []
    jitted(*operands)
    earlier = sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        result = jitted(*operands)
    finally:
        sys.setprofile(earlier)
    assert "_finish" in names
    np.testing.assert_array_equal(result.numpy(), f(*operands).numpy())
    return names.count("_run_in_numpy")


@pytest.mark.parametrize("dtype", INTEGERS, ids=lambda dtype: dtype.__name__)
def test_integers_and_masks_stay_in_the_native_call(dtype, rng):
    def f(x, y):
        mask = (x.gt(y) & ~x.eq(3)) ^ y.le(1)
        chosen = (x * y + 1).where(mask, x.maximum(y).abs()).cumsum(0).topk(2)[0]
        return chosen.max(1) + mask.astype(dtype).sum(1) + mask.any(1).astype(dtype)

    operands = [tensor(rng.integers(0, 4, (5, 13)), dtype) for _ in "xy"]
    assert calls_into_python(f, *operands) == 0


@pytest.mark.parametrize("dtype", [df.BF16, df.I32, df.U8], ids=lambda dtype: dtype.__name__)
@pytest.mark.parametrize("record", [pytest.param(r, marks=pytest.mark.slow) for r in ONE_OF_EACH])
def test_the_rarer_types(record, dtype, rng):
    shapes = record.shapes_below(200)[-1]
    if dtype is df.BF16:
        operands = [tensor(array, dtype) for array in record.draw(shapes, rng)]
    else:
        operands = [tensor(rng.integers(0, 2, shape), dtype) for shape in shapes]
    try:
        expected = record.run(*operands)
    except df.DTypeError:
        assert dtype is not df.BF16
        with pytest.raises(df.DTypeError):
            df.jit(record.run)(*operands)
        return
    actual = df.jit(lambda *given: record.run(*given))(*operands)
    assert actual.dtype is expected.dtype
    np.testing.assert_allclose(actual.tolist(), expected.tolist(), 2**-7, 2**-9)


def test_the_variance_of_one_element():
    def f(x):
        return x.trace().var().backward()[x]

    assert df.jit(f)(tensor(3)).item() == f(tensor(3)).item() == 0

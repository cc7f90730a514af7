"""The matrix kernels, over their tile, block and task boundaries, in every layout."""

import numpy as np
import pytest

import dfpy as df
from dfpy._backends import CPU
from dfpy._backends.cpu.replay import native
from dfpy._backends.cpu.replay.reading_ahead import announced
from dfpy._backends.cpu.runtime.limits import thread_count
from dfpy._ops.matmul import Matmul
from tests.helpers import tensor

EDGES = [1, 2, 5, 6, 7, 8, 9, 15, 16, 17, 31, 33, 47, 48, 49, 64, 65, 127, 129, 257]


def guarded(rng, shape, dtype, layout):
    """Small integers, so that products are exact, amid NaN that a stray read would pick up."""
    steps = {"rows": (1, 1), "columns": (1, 1), "spaced": (2, 3), "reversed": (-1, -1)}[layout]
    *batch, rows, columns = shape
    if layout == "columns":
        rows, columns = columns, rows
    field = np.full((*batch, 3 * rows + 2, 3 * columns + 2), np.nan, dtype)
    view = field[..., 1:-1, 1:-1][..., :: steps[0], :: steps[1]][..., :rows, :columns]
    view[...] = rng.integers(-3, 4, view.shape)
    return view.swapaxes(-1, -2) if layout == "columns" else view


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(4))
def test_products_are_exact(seed, dtype):
    rng = np.random.default_rng(seed)
    for _ in range(150):
        rows, columns = rng.choice(EDGES, 2)
        depth = rng.choice([*EDGES, 511, 513, 1100])
        batch = [(), (), (), (3,), (2, 2)][rng.integers(5)] if depth < 100 else ()
        layouts = rng.choice(["rows", "columns", "spaced", "reversed"], 2, p=[0.4, 0.4, 0.1, 0.1])
        left = guarded(rng, (*batch, rows, depth), dtype, layouts[0])
        right = guarded(rng, (*batch, depth, columns), dtype, layouts[1])
        bias = rng.integers(-3, 4, columns).astype(dtype) if rng.random() < 0.5 else None
        flips = tuple(bool(flip) for flip in rng.integers(2, size=2))
        given = [m.swapaxes(-1, -2) if flip else m for m, flip in zip((left, right), flips)]
        np.testing.assert_array_equal(
            CPU.run(Matmul(flips), *given, *([] if bias is None else [bias])),
            np.ascontiguousarray(left) @ np.ascontiguousarray(right)
            + (0 if bias is None else bias),
            err_msg=f"{left.shape} {right.shape} {layouts} {flips}",
        )


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 3), (3, 1), (3, 3)])
def test_long_sums_stay_accurate(rows, columns, rng):
    left = rng.random((rows, 1_000_000), np.float32)
    right = rng.random((1_000_000, columns), np.float32)
    np.testing.assert_allclose(
        CPU.run(Matmul((False, False)), left, right), left.astype(float) @ right, rtol=3e-6
    )


@pytest.mark.parametrize("columns", [3, 1001])
@pytest.mark.parametrize("tasks", [2, 3, 7, 64])
def test_any_number_of_tasks_covers_a_thin_products_columns(tasks, columns, rng):
    left, bias = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((2, 19), columns))
    right, planner = guarded(rng, (19, columns), np.float32, "columns"), CPU.planner()
    out = np.full((2, columns), np.nan, np.float32)
    planner.launch(planner.kernel("gemm.few_rows.run", "float32"), tasks, left, right, out, bias)
    np.testing.assert_array_equal(out, left @ right + bias)


@pytest.mark.skipif(thread_count() == 1, reason="no thread ever waits")
def test_each_thin_product_of_a_step_announces_the_next(rng, monkeypatch):
    weights = [tensor(rng.integers(-1, 2, shape)) for shape in ((400, 300), (500, 400), (300, 500))]
    x, assembled = tensor(rng.integers(-1, 2, (1, 300))), []

    def chain(x):
        return x @ weights[0].T @ weights[1].T @ weights[2].T

    def noting(launches):
        assembled.extend(found := announced(launches))
        return found

    monkeypatch.setattr(native, "announced", noting)
    wanted = x.numpy() @ np.linalg.multi_dot([each.numpy().T for each in weights])
    np.testing.assert_array_equal(df.jit(chain)(x).numpy(), wanted)
    assert [each.arguments[1] for each in assembled[::2]] == [4 * 500 * 400, 4 * 300 * 500, 0]

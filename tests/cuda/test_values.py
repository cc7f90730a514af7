"""The GPU against the CPU. The `device` fixture holds it to the records' own references too."""

import numpy as np
import pytest

import dfpy as df
from dfpy._backends import CPU
from dfpy._backends.cuda import gpu as launches
from dfpy._expressions.nodes import inputs
from dfpy._expressions.program import Program
from dfpy._ops.gamma_samples import LogGammaSample
from dfpy._ops.indexing import Lookup, Scatter
from tests.helpers import FLOATS, PLAIN, tensor
from tests.ops import test_accuracy
from tests.ops.records import RECORDS
from tests.ops.test_records import assert_close, gradients

EPSILON = float(np.finfo(np.float32).eps)
# Quick runs take the first record of each of these.
QUICK = {
    *("add", "div", "pow", "where", "tan", "gelu", "matmul", "sum", "max", "argmax"),
    *(
        "var",
        "softmax",
        "cross_entropy",
        "normalize",
        "take_at",
        "take_along_axis",
        "scatter_add",
        "one_hot",
    ),
    *("tril", "concat", "conv2d", "conv_transpose2d", "max_pool2d", "upsample", "dropout"),
}


def some(records, quick):
    firsts = {record.name: record for record in reversed(records) if record.name in quick}
    assert firsts.keys() == quick
    return [
        record
        if firsts.get(record.name) is record
        else pytest.param(record, marks=pytest.mark.slow)
        for record in records
    ]


def plain(array, device):
    return tensor(array, df.F32, device)


def transposed(array, device):
    return plain(array.T, device).permute(*reversed(range(array.ndim)))


def unaligned(array, device):
    return plain(np.append(0, array), device)[1:].reshape(*array.shape)


def spaced_and_reversed(array, device):
    if not array.ndim:
        return plain(array, device)
    return plain(np.repeat(array[..., ::-1], 2, -1), device)[..., ::-2]


def repeated(array, device):
    if not array.ndim or not array.size:
        return plain(array, device)
    return plain(array[0], device).broadcast(len(array), axis=0)


@pytest.mark.parametrize("record", some(RECORDS, QUICK), ids=str)
def test_values_and_gradients_in_every_layout(record, gpu, rng):
    for shapes in record.shapes_below(5000):
        arrays = record.draw(shapes, rng, df.F32)
        for layout in (plain, transposed, unaligned, spaced_and_reversed, repeated):
            views = [layout(array, gpu) for array in arrays]
            wide = [view.numpy().astype(float) for view in views]
            expected = record.expected(*wide)
            assert_close(record.run(*views), expected, 8 * EPSILON)
            if not record.is_constant:
                weights = rng.integers(1, 4, np.shape(expected))
                exact = gradients(record, [tensor(x, df.F64, PLAIN) for x in wide], weights)
                for actual, wanted in zip(gradients(record, views, weights), exact):
                    assert_close(actual, wanted.numpy(), 32 * EPSILON)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("name", ["add", "where", "sum", "max", "var", "normalize", "concat"])
def test_the_kernels_of_large_arrays_in_every_layout(name, slow_gpu, rng):
    record = next(each for each in RECORDS if each.name == name)
    test_values_and_gradients_in_every_layout(record, slow_gpu, rng)


@pytest.mark.parametrize("record", some(test_accuracy.CURVES, {"tan", "gelu", "log"}), ids=str)
def test_float32_is_within_four_ulp(record, gpu):
    with np.errstate(all="ignore"):
        test_accuracy.test_float32_is_within_four_ulp(record, 262147, gpu)


@pytest.mark.parametrize("record", some(test_accuracy.CURVES, {"log"}), ids=str)
def test_float64_has_the_values_of_the_cpu(record, gpu, rng):
    """The same formulas, so at most a rounding apart: the C library's sine is not CUDA's."""
    with np.errstate(all="ignore"):
        x = np.append(test_accuracy.samples(record, 100, rng), test_accuracy.SPECIAL)
    found = [test_accuracy.value_and_slopes(record.run, [x], df.F64, on) for on in (gpu, CPU)]
    np.testing.assert_allclose(*found, rtol=1e-15)


def test_nothing_is_contracted_or_flushed(gpu):
    x = tensor([1 + 2**-12, 2**-70], device=gpu)
    y = tensor([1 + 2**-11, 0], device=gpu)
    assert df.binary_map(x, y, lambda a, b: a * a - b).tolist() == [0, 2**-140]


def test_float64_rounds_to_float16_once(gpu):
    assert tensor(1 + 2**-11 + 2**-40, df.F64, gpu).astype(df.F16).item() == 1 + 2**-10


def test_integers_wrap_and_keep_every_bit(gpu):
    x = tensor([2**63 - 1, -(2**63), 2**53 + 1], df.I64, gpu)
    assert (x + 1).tolist() == [-(2**63), 1 - 2**63, 2**53 + 2]
    assert x.sum().item() == 2**53


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 2), (0, 1, 2)], ids=str)
@pytest.mark.parametrize("shape", [(3, 2, 17_000), (1100, 35, 2), (20_000, 1, 3)], ids=str)
def test_long_groups_are_summed_in_parts(shape, axes, gpu, rng):
    array = rng.integers(-9, 9, shape).astype(np.float32)
    found = plain(array, gpu).mean(axis=axes).numpy()
    np.testing.assert_array_equal(found, array.mean(axes, float).astype(np.float32))


def test_kernels_loop_when_there_is_more_work_than_blocks(gpu, rng, monkeypatch):
    monkeypatch.setattr(launches, "MOST_BLOCKS", 2)
    array = rng.standard_normal((301, 77))
    for f in (lambda x: x + x, lambda x: x.sum(axis=1), lambda x: x.softmax()):
        assert_close(f(plain(array, gpu)), f(plain(array, PLAIN)).numpy(), 1e-6)


def test_repeated_positions_are_added_in_order(gpu, rng):
    """Terms of such different sizes give other bits in any other order."""
    slices = np.float32(rng.standard_normal((700, 3)) * 10.0 ** rng.integers(-6, 6, (700, 3)))
    positions, expected = rng.integers(-4, 4, 700), np.zeros((4, 3), np.float32)
    np.add.at(expected, positions, slices)
    arrays = [gpu.from_host(each, each.dtype) for each in (slices, positions)]
    sums = gpu.run(Scatter(Lookup("test", 0), (4, 3)), *arrays)
    np.testing.assert_array_equal(gpu.to_host(sums), expected)


@pytest.mark.parametrize("table", [(1,), (3, 5), (2, 700, 3)], ids=str)
def test_positions_that_very_many_picks_share(table, gpu, rng):
    axis = len(table) // 3
    positions = np.minimum(rng.geometric(0.5, 5003) - 1, table[axis] - 1)
    slices = rng.integers(-9, 9, (*table[:axis], 5003, *table[axis + 1 :])).astype(np.float32)
    op = Scatter(Lookup("test", axis, padding=1), table)
    sums = gpu.run(op, *[gpu.from_host(each, each.dtype) for each in (slices, positions)])
    np.testing.assert_array_equal(gpu.to_host(sums), PLAIN.run(op, slices, positions))


@pytest.mark.parametrize("wrap", [lambda f: f, df.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("shape", [(1, 3001), (37, 601)], ids=str)
def test_long_sorts_and_scans(shape, wrap, gpu, rng):
    array = rng.integers(-99, 99, shape).astype(np.float32)
    keys = np.where(rng.random(shape) < 0.1, rng.choice([np.nan, np.inf, -0.0], shape), array)
    run = wrap(lambda x, y: (x.cumsum(axis=1), x.cumsum(axis=0), y.argsort(axis=1)))
    expected = array.cumsum(1), array.cumsum(0), keys.argsort(1, kind="stable")
    for _ in range(2):
        for found, wanted in zip(run(plain(array, gpu), plain(keys, gpu)), expected):
            np.testing.assert_array_equal(found.numpy(), wanted)


@pytest.mark.parametrize("dtype", FLOATS, ids=lambda dtype: dtype.__name__)
def test_random_numbers_are_the_cpus(dtype, gpu):
    def drawn(on):
        made = [
            f(1001, rng=5, dtype=dtype, device=on) for f in (df.Tensor1D.rand, df.Tensor1D.randn)
        ]
        return [each.numpy() for each in (*made, made[0].dropout(0.3, training=True, rng=6))]

    (uniform, normal, dropped), expected = drawn(gpu), drawn(PLAIN)
    np.testing.assert_array_equal([uniform, dropped], expected[::2])
    np.testing.assert_allclose(normal, expected[1], rtol=4 * np.finfo(FLOATS[dtype]).eps)


def test_random_integers_are_the_cpus_eagerly_and_jitted(gpu):
    def drawn(on, compile=lambda f: f):
        low = 2**62 + 1
        draw = compile(lambda: df.Tensor1D.randint(1001, low=low, high=low + 2**32, device=on))
        df.seed(5)
        return [draw().tolist() for _ in range(3)]

    assert drawn(gpu) == drawn(gpu, df.jit) == drawn(PLAIN)


def test_gamma_samples_are_the_cpus(gpu):
    def drawn(on):
        a = np.append(np.geomspace(1e-3, 1e6, 500), [0, -1, np.inf, np.nan])
        key = on.from_host(np.arange(4), np.dtype(np.int64))
        return on.to_host(on.run(LogGammaSample(), on.from_host(a, a.dtype), key))

    np.testing.assert_allclose(drawn(gpu), drawn(PLAIN), rtol=1e-10)


def test_a_number_operand_may_be_an_array_with_no_axes(gpu):
    x, rate = inputs(2)
    program, single = Program(x * rate), np.dtype(np.float32)
    state, number = gpu.full((2, 3), 3.0, single), gpu.full((), 0.1, np.dtype(np.float64))
    (mapped,) = gpu.map(program, [state, number], state.shape, single)
    _, (fill, *arguments) = gpu.plan_update(program, [state], [number], True)
    fill(*arguments)
    for result in (mapped, state):
        np.testing.assert_array_equal(gpu.to_host(result), np.full((2, 3), 3 * np.float32(0.1)))


def test_slices_beyond_64_bits_are_clipped(gpu):
    assert tensor([1, 2, 3], device=gpu)[-(10**30) : 10**30 : 10**30].tolist() == [1]


def test_a_restrided_view_starts_at_its_offset(gpu):
    array = gpu.from_host(np.arange(6), np.dtype(np.int64))
    view = gpu.restride(array, (2, 2), (-8, 16), 16)
    assert gpu.address(view) == gpu.address(array) + 16
    assert gpu.to_host(view).tolist() == [[2, 4], [1, 3]]

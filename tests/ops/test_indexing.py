"""What the records of the shape and index operations cannot say."""

import itertools

import numpy as np
import pytest

import dfpy as df
from dfpy import Tensor1D, Tensor2D, Tensor4D, nn, optim
from dfpy._backends import CPU
from dfpy._ops.views import Place
from tests.helpers import PLAIN, output_of, tensor
from tests.typing.checking import Mypy


@pytest.fixture(autouse=True)
def _kernels():
    CPU.planner()  # until then, NumPy does all but the largest moves


def ids(data, device="cpu"):
    return tensor(data, df.I64, device)


def strided(rng, shape, dtype):
    """An array of this shape whose axes are shuffled, spaced, reversed or repeated."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 2, -1], len(shape))
    padded = [abs(steps[axis]) * shape[axis] for axis in order]
    whole = rng.integers(0, 2 if dtype is bool else 99, padded).astype(dtype)
    view = whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    return np.broadcast_to(view[:1], shape) if rng.random() < 0.15 else view


@pytest.mark.parametrize("dtype", [bool, np.float16, np.float32, np.int64])
def test_any_strides_are_copied_exactly(dtype, rng):
    shapes = [(65,), (8, 9), (131, 70), (300, 3), (3, 300), (2, 5000), (17, 3, 33), (400, 401)]
    for shape in [*shapes, (3, 2, 9, 1, 4, 10)] * 8:
        array = strided(rng, shape, dtype)
        np.testing.assert_array_equal(CPU.copy(array, array.dtype), array, strict=True)
        parts, indices = [array, array[1:]], [(slice(None, None, 2),), (slice(2, shape[0] + 1),)]
        op = Place((2 * shape[0], *shape[1:]), indices)
        placed = (each.run(op, *parts) for each in (CPU, PLAIN))
        np.testing.assert_array_equal(*placed)


def test_moving_keeps_every_bit():
    signalling_nan = 0x7FF0_0000_0000_0001
    x = Tensor2D.full(20, 30, value=signalling_nan, dtype=df.I64)
    assert set(x.T.flatten().take(range(600)).tolist()) == {signalling_nan}


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_indices_may_have_any_strides(axis, rng):
    for _ in range(12):
        table, indices = strided(rng, (5, 6, 7), np.float32), strided(rng, (4, 3), np.int64)
        results = []
        for device in (CPU, PLAIN):
            x = tensor(table.T, device=device).permute(2, 1, 0)
            for at in (ids(indices.T % 5, device).T[::-1], ids(2, device).expand(4, 3)):
                taken = x.trace().take(at, axis)
                results += [taken.numpy(), taken.sum().backward()[x].numpy()]
        for ours, plain in zip(results[:4], results[4:]):
            np.testing.assert_array_equal(ours, plain)


@pytest.mark.parametrize("index", [5, -6, 2**62, -(2**63), 2**63 - 1])
@pytest.mark.parametrize("width", [0, 1, 70])
def test_one_bad_index_among_many_is_found(index, width, device):
    indices = ids([0] * 999 + [index], device)
    with pytest.raises(df.OutOfRangeError, match=f"take: {index} is"):
        Tensor2D.ones(5, width, device=device).take(indices)
    with pytest.raises(df.OutOfRangeError, match=f"scatter_add: {index} is"):
        Tensor2D.ones(1000, width, device=device).scatter_add(indices, 5)


def test_padding_alone_may_index_an_empty_axis(device):
    empty = Tensor2D.ones(0, 2, device=device)
    assert empty.take([-1], padding_idx=-1).tolist() == [[0, 0]]
    assert tensor([[1, 2]], device=device).scatter_add([-1], 0, padding_idx=-1).shape == (0, 2)
    with pytest.raises(df.OutOfRangeError, match="empty"):
        empty.take([0])


@pytest.mark.parametrize("size", [3, 30])
def test_what_is_dropped_does_not_leak(size, device):
    lower = np.tril(np.ones((size, size)))
    spoilt = tensor(np.where(lower, 1, [np.nan, np.inf, -np.inf] * (size // 3)), device=device)
    np.testing.assert_array_equal(spoilt.tril().numpy(), lower)
    x = df.ones_like(spoilt)
    np.testing.assert_array_equal((x.trace().tril() * spoilt).sum().backward()[x].numpy(), lower)
    assert not spoilt.take([0], padding_idx=0).numpy().any()
    assert not spoilt.scatter_add([0] * size, 1, padding_idx=0).numpy().any()


@pytest.mark.parametrize("k", [-(10**30), -9, -8, -1, 0, 1, 10, 11, 10**30])
def test_triangles_of_masks(k, device):
    mask, (rows, columns) = Tensor2D.ones(9, 11, dtype=df.Bool, device=device), np.indices((9, 11))
    np.testing.assert_array_equal(mask.tril(k).numpy(), columns - rows <= k, strict=True)
    np.testing.assert_array_equal(mask.triu(k).numpy(), columns - rows >= k, strict=True)


def test_halves_are_added_in_a_wider_type(device):
    ones = Tensor1D.ones(5000, dtype=df.F16, device=device)
    assert ones.scatter_add([0] * 5000, 1).tolist() == [5000]


def test_float64_is_rounded_once_to_float16():
    x = Tensor1D.full(100, value=1 + 2**-11 + 2**-40, dtype=df.F64)
    assert set(x.astype(df.F16).tolist()) == {1 + 2**-10}


def test_sums_do_not_depend_on_the_number_of_threads():
    script = """
        import hashlib, numpy as np, dfpy as df
        x = df.Tensor2D.randn(700, 700, rng=0)
        at = df.Tensor1D.new(np.random.default_rng(0).integers(-5, 5, 700), dtype=df.I64)
        print([hashlib.sha1(x.scatter_add(at, 5, axis).numpy()).hexdigest() for axis in (0, 1)])
    """
    assert output_of(script, DFPY_NUM_THREADS=1) == output_of(script, DFPY_NUM_THREADS=3)


def test_arange(device):
    for bounds in itertools.product([-3, 0, 4], [-7, 0, 9], [-2, 1, 5]):
        x = df.arange(*bounds, device=device)
        assert (x.tolist(), x.dtype, x.device) == (list(range(*bounds)), df.I64, device)
    assert df.arange(-(2**63), 2**63 - 1, 2**62).tolist() == [-(2**63), -(2**62), 0, 2**62]
    quarters = df.arange(1, 0, -0.25)
    assert (quarters.tolist(), quarters.dtype) == ([1, 0.75, 0.5, 0.25], df.F32)
    assert df.arange(0, 1e5, 0.1).numpy()[-1] == np.float32(99999.9)
    for error, bounds in [
        (df.ShapeError, (np.inf,)),
        (df.ShapeError, (0, 1, np.nan)),
        (df.OutOfMemoryError, (2**58,)),
        (df.OutOfMemoryError, (1e300,)),
        (df.OperandError, ("3",)),
    ]:
        with pytest.raises(error):
            df.arange(*bounds)


def test_every_piece_of_unmeld_is_a_branch():
    a, b = tensor([[1, 2], [3, 4]]), tensor(5)
    first, second = df.unmeld(df.meld(a.trace(), b), [a.shape, b.shape])
    grads = (first.square().sum() + (second * 3).ref).backward()
    assert (grads[a].tolist(), grads[b].item()) == ([[2, 4], [6, 8]], 3)
    with pytest.raises(df.ShapeError, match="list of shapes"):
        df.unmeld(df.meld(a), (2, 2))


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("meld", lambda x, w: df.meld(x, w[None])),
        ("outer", lambda x, w: x.outer(w)),
        ("stack", lambda x, w: df.stack([w], on=x)),
    ],
)
def test_a_composite_refuses_a_lost_gradient_under_its_own_name(name, use):
    with pytest.raises(df.LostGradientError, match=f"^{name}:"):
        use(Tensor1D.ones(2).trace(), nn.parameter(Tensor1D.ones(2)) * 2)


def test_an_embeddings_padding_row_starts_as_zeros_and_is_never_trained():
    table = nn.Embedding(4, 2, padding_idx=-1, rng=0)
    assert repr(table) == "Embedding(4, 2, padding_idx=3)"
    assert table.weight.numpy().any(axis=1).tolist() == [True, True, True, False]
    table.weight.assign(Tensor2D.ones(4, 2))
    rows = table(ids([3, 0, 0]).trace())
    assert rows.numpy().all()
    optim.SGD(table, lr=1).update(rows.sum().backward())
    assert table.weight[:, 0].tolist() == [-1, 1, 1, 1]
    with pytest.raises(df.OutOfRangeError, match="padding_idx"):
        nn.Embedding(4, 2, padding_idx=4)


@pytest.mark.parametrize("shape", [(1, 1, 999, 1), (6, 6, 6, 6), (50, 50, 50, 50)])
def test_a_large_tensors_repr_is_short(shape):
    assert len(repr(Tensor4D.ones(1, 1, 1, 1).expand(*shape)).splitlines()) < 40


def test_mypy_follows_named_sizes_and_refuses_iteration(tmp_path):
    program = """
from typing import NewType, assert_type
import dfpy as df
Seq = NewType("Seq", int)
def f(seq: Seq, x: df.Tensor2D[Seq, Seq]) -> None:
    assert_type(df.arange(seq), df.Tensor1D[Seq, df.NoneTape, df.I64])
    assert_type(df.arange(seq, dtype=df.F32).unsqueeze(0).expand(seq, -1), df.Tensor2D[Seq, Seq])
    assert_type(df.arange(1, seq, 0.5), df.Tensor1D[df.Dyn])
    assert_type(df.arange(seq).one_hot(seq).tril(), df.Tensor2D[Seq, Seq])
    assert_type(df.unmeld(df.meld(x), [x.shape]), tuple[df.Tensor2D[Seq, Seq]])
    for row in x:
        print(row)
"""
    (message,) = Mypy(tmp_path).check(program)
    assert "not iterable. Cut it with x.split(1)" in message.text
    with pytest.raises(TypeError, match=r"not iterable\. Cut it"):
        iter(Tensor1D.ones(2))

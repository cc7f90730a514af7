"""Batches from arrays."""

import itertools
import tracemalloc

import numpy as np
import pytest

import dfpy as df
from dfpy import data
from tests.nn.training import copied_state, restore


def numbered(count=10, batch_size=4, **options):
    column = data.column(np.arange(count), dtype=df.I64)
    return data.Batches(column, batch_size=batch_size, **options)


def epoch(batches):
    return [x.tolist() for x in batches]


def test_rows_stay_together_and_are_converted(device, rng):
    images = rng.integers(256, size=(10, 2, 3, 4), dtype=np.uint8)
    columns = data.column(images, 2, 3, 4), data.column(list(range(10)), dtype=df.I64)
    for x, y in data.Batches(*columns, batch_size=4, rng=0, device=device):
        assert (type(x), x.dtype, y.dtype, x.device) == (df.Tensor4D, df.F32, df.I64, device)
        np.testing.assert_array_equal(x, images[y.numpy()])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("count", "drop_last", "sizes"),
    [(10, False, [4, 4, 2]), (10, True, [4, 4]), (8, True, [4, 4]), (3, True, []), (0, False, [])],
)
def test_an_epoch_has_each_example_once(count, drop_last, sizes, shuffle):
    batches = numbered(count, drop_last=drop_last, shuffle=shuffle, rng=0)
    rows = epoch(batches)
    assert (list(map(len, rows)), len(batches), batches.epoch) == (sizes, len(sizes), 1)
    seen = list(itertools.chain(*rows))
    assert len(set(seen)) == len(seen)
    assert (seen == sorted(seen)) == (not shuffle or not seen)


def test_orders_are_fresh_and_follow_from_the_seed():
    batches, again = numbered(rng=0), numbered(rng=np.random.default_rng(0))
    first, second = epoch(batches), epoch(batches)
    assert first != second
    assert [first, second] == [epoch(again), epoch(again)]
    assert first != epoch(numbered(rng=1))


def test_a_loop_left_early_ends_its_epoch():
    batches, reference = numbered(rng=0), numbered(rng=0)
    next(iter(batches))
    epoch(reference)
    assert epoch(batches) == epoch(reference)


def test_a_batch_does_not_share_the_array():
    array = np.zeros(4, np.float32)
    (x,) = data.Batches(data.column(array), batch_size=4, shuffle=False)
    array += 1
    assert x.tolist() == [0] * 4


@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"shuffle": False}])
def test_a_run_resumes_after_any_batch(options):
    def run(batches):
        return [
            (number, x.tolist(), copied_state(batches))
            for number in range(batches.epoch, 3)
            for x in batches
        ]

    whole = run(numbered(rng=0, **options))
    for done, (*_, state) in enumerate(whole, 1):
        resumed = numbered(rng=1, **options)
        restore(resumed, state)
        assert [step[:2] for step in run(resumed)] == [step[:2] for step in whole[done:]]


def test_a_load_inside_the_loop_goes_back():
    batches = numbered(rng=0)
    loop = iter(batches)
    next(loop)
    state, second = copied_state(batches), next(loop).tolist()
    restore(batches, state)
    assert epoch(loop) == [second, epoch(numbered(rng=0))[2]]


def test_the_state_of_other_batches_is_refused():
    with pytest.raises(df.CheckpointError, match="of 10, and these batches have 11"):
        restore(numbered(11), copied_state(numbered(10)))
    assert numbered()._saved().keys() != numbered(shuffle=False)._saved().keys()


@pytest.mark.parametrize("dtype", [df.F32, df.I64])
def test_a_memory_mapped_file_is_not_read_whole(dtype, tmp_path):
    file = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", ">f4", (2000, 4000))
    file[-1] = 0.5  # which I64 would refuse, had it been read
    tracemalloc.start()
    try:
        x = next(
            iter(data.Batches(data.column(file[:, ::2], 2000, dtype=dtype), batch_size=8, rng=0))
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert x.shape == (8, 2000)
    assert peak < file.nbytes / 20


def test_windows_of_a_text():
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(50, dtype=np.uint16), 9)
    columns = [data.column(part, 8, dtype=df.I64) for part in (windows[:, :-1], windows[:, 1:])]
    for x, y in data.Batches(*columns, batch_size=16, rng=0):
        np.testing.assert_array_equal(x.numpy() + 1, y)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: data.column(np.ones((5, 2, 3)), 6), df.ShapeError, r"\(6,\), got \(2, 3\)"),
        (lambda: data.column(1.0), df.ShapeError, "axis of examples"),
        (lambda: data.column(np.ones([1] * 7), *[1] * 6), df.ShapeError, "five more"),
        (lambda: data.column(["cat"]), df.DTypeError, "not a real number"),
        (lambda: data.column([1], dtype=int), df.DTypeError, "not an element type"),
        (lambda: data.Batches(np.ones(3), batch_size=1), df.OperandError, "data.column"),
        (lambda: data.Batches(batch_size=1), df.OperandError, "got nothing"),
        (
            lambda: data.Batches(data.column([1]), data.column([1, 2]), batch_size=1),
            df.ShapeError,
            r"\[1, 2\] examples",
        ),
        (
            lambda: epoch(data.Batches(data.column([0.5], dtype=df.I64), batch_size=1)),
            df.DTypeError,
            "0.5 is not a value of I64",
        ),
        (lambda: numbered(batch_size=0), df.ArgumentError, "1 or more"),
        (lambda: numbered(rng=-1), df.ArgumentError, "no seed"),
        (lambda: numbered(device="tpu"), df.DeviceError, "no device"),
    ],
)
def test_bad_input(call, error, text):
    with pytest.raises(error, match=text):
        call()

"""A batch norm's running statistics survive float16 and bad batches."""

import copy
import pickle

import numpy as np
import pytest

import dfpy as df
from dfpy import nn, optim
from tests.helpers import tensor

each_way = pytest.mark.parametrize("wrap", [lambda f: f, df.jit], ids=["eager", "jit"])
WIDE = np.array([[300], [-300]] * 50)  # its variance is beyond float16
EXPECTED = 300 / WIDE.std(ddof=1)


def trained(dtype, wrap=lambda f: f, kind=nn.BatchNorm1D, data=WIDE, device="cpu"):
    norm = kind(1, dtype=dtype, device=device)
    step = wrap(lambda x: norm(x.trace()).detach())
    for _ in range(100):
        step(tensor(data, dtype, device))
    return norm


def first_output(norm, data=WIDE, device="cpu"):
    return norm(tensor(data, norm.weight.dtype, device)).numpy().flat[0]


@each_way
@pytest.mark.parametrize(
    ("kind", "shape"),
    [(nn.BatchNorm1D, (100, 1)), (nn.BatchNorm1D, (10, 1, 10)), (nn.BatchNorm2D, (4, 1, 5, 5))],
)
def test_training_in_float16(kind, shape, wrap):
    norm = trained(df.F16, wrap, kind, WIDE.reshape(shape))
    assert first_output(norm, WIDE.reshape(shape)) == pytest.approx(EXPECTED, abs=1e-3)
    assert norm.running_var.dtype is df.F16


def test_on_each_device(device):
    norm = nn.BatchNorm1D(1, momentum=1, dtype=df.F16, device=device)
    for data in (WIDE, WIDE * np.inf):
        norm(tensor(data, df.F16, device).trace())
        assert first_output(norm, device=device) == pytest.approx(EXPECTED, abs=1e-3)


def loaded(norm, path):
    norm.save(path)
    new = nn.BatchNorm1D(1, dtype=df.F16)
    new.load(path)
    return new


def averaged(norm, _):
    ema = optim.EMA(norm, use_buffers=True)
    ema.update(), ema.update()
    return ema.model


@pytest.mark.parametrize(
    "convert",
    [
        lambda norm, _: norm.astype(df.F16),
        lambda norm, _: norm.astype(df.F16).astype(df.F64),
        lambda norm, _: copy.deepcopy(norm.astype(df.F16)),
        lambda norm, _: pickle.loads(pickle.dumps(norm.astype(df.F16))),
        lambda norm, _: averaged(norm.astype(df.F16), _),
        lambda norm, path: loaded(norm.astype(df.F16), path),
        loaded,
    ],
)
def test_conversions_and_copies(convert, tmp_path):
    norm = convert(trained(df.F32), tmp_path / "norm.safetensors")
    assert first_output(norm) == pytest.approx(EXPECTED, abs=1e-3)


def test_a_small_momentum_is_not_rounded_away_in_float16():
    norm = nn.BatchNorm1D(1, momentum=1e-4, dtype=df.F16)
    for _ in range(200):
        norm(tensor([[0], [0]], df.F16).trace())
    assert norm.running_var[0].item() == pytest.approx((1 - 1e-4) ** 200, abs=1e-3)


@each_way
@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan, 3e38])
def test_a_bad_batch_leaves_its_channel_as_it_was(bad, wrap):
    norm = nn.BatchNorm1D(2, momentum=0.5)
    step = wrap(lambda x: norm(x.trace()).detach())
    step(tensor([[1, 1], [3, 3]]))
    step(tensor([[bad, 1], [3, 3]]))
    assert (norm.running_mean.tolist(), norm.running_var.tolist()) == ([1, 1.5], [1.5, 1.75])

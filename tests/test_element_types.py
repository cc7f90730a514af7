"""The rarer element types and the higher ranks, outside the operations' records."""

import pickle

import numpy as np
import pytest
import safetensors

import dfpy as df
from dfpy import nn, optim
from tests.helpers import STORAGE, tensor

every_type = pytest.mark.parametrize("dtype", STORAGE, ids=lambda dtype: dtype.__name__)


class Holder(nn.Module):
    def __init__(self, x):
        self.x = nn.buffer(x)


def sample(dtype, shape=(2, 3)):
    return tensor(np.arange(np.prod(shape)).reshape(shape) % (2 if dtype is df.Bool else 9), dtype)


@every_type
@pytest.mark.parametrize("shape", [(2, 3), (2, 1, 3, 1, 2, 2)])
@pytest.mark.parametrize("suffix", [".safetensors", ".npz"])
def test_checkpoints_and_pickles(dtype, shape, suffix, tmp_path):
    x, path = sample(dtype, shape), tmp_path / f"x{suffix}"
    Holder(x).save(path)
    (other := Holder(df.zeros_like(x))).load(path)
    for copy in (other.x, pickle.loads(pickle.dumps(x))):
        assert (copy.dtype, copy.tolist()) == (dtype, x.tolist())
    if suffix == ".safetensors":
        is_old = dtype in (df.F16, df.F32, df.F64, df.I64, df.Bool) and len(shape) <= 4
        with safetensors.safe_open(path, "numpy") as file:
            assert file.metadata()["dfpy.version"] == ("1" if is_old else "2")
            assert file.get_slice("x").get_dtype() == dtype.__name__.upper()


@every_type
def test_dlpack_both_ways(dtype):
    torch = pytest.importorskip("torch")
    x = sample(dtype, (2, 1, 3, 1, 2)).flip(2)
    theirs = torch.from_dlpack(x)
    assert (str(theirs.dtype), theirs.tolist()) == (f"torch.{x.numpy().dtype}", x.tolist())
    assert df.Tensor5D.new(theirs, dtype=dtype).tolist() == x.tolist()


def test_rounding_to_bfloat16_is_pytorchs(rng, device):
    torch = pytest.importorskip("torch")
    numbers = rng.integers(2**32, size=70_000, dtype=np.uint32)
    numbers[::2] = numbers[::2] & 0xFFFF0000 | 0x8000  # ties
    floats = numbers.view(np.float32)
    ours = tensor(floats, device=device).astype(df.BF16).astype(df.F32)
    np.testing.assert_array_equal(ours.numpy(), torch.from_numpy(floats).bfloat16().float())


@pytest.mark.parametrize("jit", [df.jit, lambda f: f], ids=["jitted", "eager"])
def test_a_model_trains_in_bfloat16_on_narrow_labels(jit, rng):
    df.seed(0)
    pixels = rng.integers(256, size=(64, 1, 2, 2, 2), dtype=np.uint8)
    labels = (pixels.reshape(64, 8)[:, 0] > 127).astype(np.int32)
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 2)).astype(df.BF16)
    opt = optim.Adam(model, lr=0.02)

    @jit
    def step(x, y):
        loss = nn.cross_entropy(model((x.astype(df.BF16) / 128 - 1).flatten(1).trace()), y)
        opt.update(loss.backward(wrt=model))
        return loss

    x, y = tensor(pixels, df.U8), tensor(labels, df.I32)
    losses = [step(x, y).item() for _ in range(60)]
    assert losses[-1] < losses[0] / 4
    assert {each.dtype for each in model.parameters()} == {df.BF16}


@pytest.mark.parametrize(("dtype", "number"), [(df.U8, -1), (df.I8, 128), (df.I32, 2**31)])
def test_a_number_that_does_not_fit_is_refused(dtype, number):
    x = sample(dtype)
    for use in (
        lambda: x + number,
        lambda: x.gt(number),
        lambda: df.Tensor1D.new([number], dtype=dtype),
        lambda: df.Tensor1D.full(2, value=number, dtype=dtype),
        lambda: x.pad(1, 1, axis=0, value=number),
    ):
        with pytest.raises(df.DTypeError, match=dtype.__name__):
            use()


def test_topk_puts_nan_first_and_keeps_the_order_of_ties(device):
    x = tensor([1, np.nan, 3, -np.inf, 3, np.nan, 1], device=device)
    assert x.topk(7)[1].tolist() == [1, 5, 2, 4, 0, 6, 3]
    assert x.topk(7, largest=False)[1].tolist() == [3, 0, 6, 2, 4, 1, 5]
    assert x.topk(0)[0].shape == (0,)


def test_a_long_running_sum_does_not_stall(device):
    for dtype in (df.F16, df.BF16):
        assert df.Tensor1D.ones(4096, dtype=dtype, device=device).cumsum()[-1].item() == 4096


@every_type
def test_an_element_that_numpy_gives_is_a_number(dtype):
    x = sample(dtype)
    filled = df.Tensor2D.full(2, 3, value=x.numpy()[0, 1], dtype=dtype)
    assert x.eq(x.numpy()[0, 1]).tolist() == x.eq(filled).tolist()
    assert filled.tolist() == [[1] * 3] * 2

"""Tensors to and from PyTorch and NumPy, and indexing beside PyTorch. Needs the `peers` extra."""

import numpy as np
import pytest

import dfpy as df
from dfpy import Tensor1D, Tensor2D, nn
from tests.cuda import gpus
from tests.helpers import tensor

torch = pytest.importorskip("torch", reason='install the "peers" extra')

NUMBERS = np.arange(120.0).reshape(10, 12)
TYPES = {
    df.F16: torch.float16,
    df.F32: torch.float32,
    df.F64: torch.float64,
    df.I64: torch.int64,
    df.Bool: torch.bool,
}


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x.T,
        lambda x: x.flip(),
        lambda x: x[::2, 3],
        lambda x: x[:0],
        lambda x: x[1, 1],
        lambda x: x.expand(3, -1, -1),
        lambda x: x.trace(),
    ],
)
def test_there_and_back(view, dtype):
    x = view(tensor(NUMBERS).astype(dtype))
    exported = torch.from_dlpack(x)
    assert (exported.dtype, exported.shape, exported.tolist()) == (
        TYPES[dtype],
        x.shape,
        x.tolist(),
    )
    for source in (exported, np.from_dlpack(x), np.asarray(x), OnlyDLPack(exported), OnlyDLPack(x)):
        np.testing.assert_array_equal(type(x).new(source, dtype=dtype), x.numpy(), strict=True)


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t.T.contiguous().T,
        lambda t: t.repeat_interleave(2, 1)[:, ::2],
        lambda t: t.bfloat16(),
        lambda t: t.to(torch.uint8),
        lambda t: torch.nn.Parameter(t.bfloat16()),
        lambda t: t.requires_grad_() * 1,
        lambda t: torch.complex(t, -t).conj().imag,  # negated lazily
        lambda t: np.asfortranarray(t.numpy().astype(">f8")),
        lambda t: np.frombuffer(b"\0" + t.float().numpy().tobytes(), "f", offset=1).reshape(10, 12),
    ],
)
def test_new_reads_it(convert):
    assert Tensor2D.new(convert(torch.tensor(NUMBERS))).tolist() == NUMBERS.tolist()


def test_new_reads_numpy_arrays_of_bfloat16():
    ml_dtypes = pytest.importorskip("ml_dtypes", reason="it comes with JAX")
    assert Tensor2D.new(NUMBERS.astype(ml_dtypes.bfloat16)).tolist() == NUMBERS.tolist()


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(2).to_sparse(),
        lambda: torch.ones(2, dtype=torch.complex64),
        lambda: torch.ones(2, device="meta"),
        lambda: OnlyDLPack(torch.ones(2, requires_grad=True)),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(make):
    with pytest.raises(df.DTypeError, match=r"^Tensor1D\.new"):
        Tensor1D.new(make())


@pytest.mark.parametrize("device", [gpus.REAL, "stand-in"], indirect=True)
def test_a_lazily_negated_tensor_keeps_its_sign_on_a_gpu(device):
    negated = torch.tensor([1 + 2j]).conj().imag
    assert Tensor1D.new(negated, device=device).tolist() == [-2]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_a_jitted_function_follows_a_tensor_that_is_refilled(dtype):
    source = torch.zeros(2, dtype=getattr(torch, dtype))
    as_argument = df.jit(lambda given: Tensor1D.new(given) * 2)
    in_a_batch = df.jit(lambda batch: Tensor1D.new(batch["x"]) * 2)
    from_outside = df.jit(lambda: Tensor1D.new(source) * 2)
    for n in (1, 1, 2, 3, 3):
        source.fill_(n)
        results = as_argument(source), in_a_batch({"x": source}), from_outside()
        assert [each.tolist() for each in results] == [[2 * n] * 2] * 3


def test_a_jitted_function_draws_anew_from_pytorch():
    step = df.jit(lambda: Tensor1D.new(torch.rand(2)))
    assert len({step()[0].item() for _ in range(5)}) == 5


def test_memory_is_shared_only_on_request():
    source = torch.ones(100)
    x = Tensor1D.new(source)
    source.zero_()
    torch.from_dlpack(x).zero_()
    assert x.sum().item() == 100
    assert torch.from_dlpack(x, copy=False).data_ptr() == x.numpy().ctypes.data


def test_an_embedding_with_padding_matches(rng):
    theirs, ours = torch.nn.Embedding(9, 40, padding_idx=-2), nn.Embedding(9, 40, padding_idx=-2)
    theirs.weight.data = torch.tensor(rng.standard_normal((9, 40), np.float32))
    ours.weight.assign(Tensor2D.new(theirs.weight))
    ids = rng.integers(0, 9, (5, 30))
    expected, rows = theirs(torch.tensor(ids)), ours(tensor(ids, df.I64).trace())
    assert rows.tolist() == expected.tolist()
    expected.square().sum().backward()
    gradient = rows.square().sum().backward()[ours.weight]
    np.testing.assert_allclose(gradient, theirs.weight.grad, rtol=1e-6)

"""Finding GPUs, and moving numbers between them, the host and other libraries."""

import sys

import numpy as np
import pytest

import dfpy as df
from dfpy import _backends, nn, optim
from dfpy._backends.cuda import compiler
from dfpy._backends.cuda import gpu as transfers
from tests.cuda import gpus, stand_in
from tests.helpers import tensor
from tests.nn.training import cubic_gradients


def failing(error):
    def fail(*arguments):
        raise error

    return fail


@pytest.mark.parametrize(
    ("owner", "name", "value", "words"),
    [
        (sys.modules, "cupy", None, r"CuPy cannot be imported. Install .*cuda13"),
        (vars(stand_in.cupy.cuda.runtime), "getDeviceCount", failing(RuntimeError()), "driver"),
        (vars(stand_in.cupy.cuda.runtime), "getDeviceCount", lambda: 0, 'no such GPU. Use "cpu"'),
        (vars(stand_in.cupy.cuda.nvrtc), "getSupportedArchs", failing(RuntimeError()), "NVRTC"),
        (vars(stand_in.cupy.cuda.nvrtc), "getSupportedArchs", lambda: (90,), r"8.0.*cuda12"),
        (sys.modules, "cuda.pathfinder", None, "cuBLAS did not start"),
    ],
    ids=["no CuPy", "no driver", "no GPU", "no NVRTC", "an old GPU", "no cuBLAS"],
)
def test_what_is_missing_is_named_and_auto_falls_back(owner, name, value, words):
    with stand_in.installed({}), pytest.MonkeyPatch.context() as patch:
        patch.setitem(owner, name, value)
        with pytest.raises(df.DeviceError, match=f"zeros: cannot use cuda:0, since .*{words}"):
            df.Tensor1D.zeros(1, device="cuda")
        assert _backends._best_device.__wrapped__() == "cpu"


def test_names(machine):
    first, second = (tensor(1, device=name).device for name in ("cuda", "cuda:1"))
    assert first is tensor(1, device="cuda:0").device is _backends._best_device.__wrapped__()
    assert [first == "cuda", first == "cuda:0", second == "cuda"] == [True, True, False]
    with pytest.raises(df.DeviceError, match=r'no such GPU. Use "cuda:0", "cuda:1"'):
        tensor(1, device="cuda:2")
    for name in ("cuda:", "cuda:-1", "cuda:x", "cuda0"):
        with pytest.raises(df.DeviceError, match="there is no device"):
            tensor(1, device=name)


def test_a_gpu_newer_than_nvrtc_gets_ptx():
    targets = [compiler.target_for(stand_in.cupy.cuda.nvrtc, each) for each in (80, 130)]
    assert targets == ["sm_80", "compute_90"]


@pytest.mark.parametrize("other", ["cpu", "cuda:1"])
def test_operands_on_different_devices_are_refused(other, machine):
    with pytest.raises(df.DeviceError, match=r'Move one with .to\("cuda:0"\)'):
        tensor([1], device="cuda") + tensor([1], device=other)


def test_values_and_gradients_pass_between_gpus_and_not_by_the_host(machine):
    x = tensor([[1, 2], [3, 4]], device="cuda")
    machine.counts.clear()
    y = x.trace().permute(1, 0).to("cuda:1")
    gradient = (y * y.ref).sum().backward()[x]
    assert (machine.counts["peer copies"], machine.counts["uploads"]) == (2, 0)
    assert gradient.device == "cuda:0"
    assert gradient.tolist() == [[2, 4], [6, 8]]


def test_a_pending_error_stops_a_move_to_another_gpu(machine):
    picked = tensor([1], device="cuda").take([1], axis=0)
    with pytest.raises(df.OutOfRangeError):
        picked.to("cuda:1")


@pytest.mark.parametrize("most_staged", [0, 1 << 20])
def test_any_host_array_is_uploaded_as_it_is_at_the_call(most_staged, gpu, monkeypatch):
    monkeypatch.setattr(transfers, "MOST_STAGED", most_staged)
    array = np.asfortranarray([[1, 2, 1e300], [4, 5, 6]], ">f8")[::-1]
    x = tensor(array, device=gpu)
    array[...] = 0
    assert x.tolist() == [[4, 5, 6], [1, 2, np.inf]]


def test_cupy_arrays_come_in_as_copies(gpu, cupy):
    array = cupy.asarray(np.arange(6, dtype=np.int32).reshape(2, 3)).transpose((1, 0))
    for dtype, device in ((df.F32, gpu), (df.I64, gpu), (df.F32, "cpu")):
        x = df.Tensor2D.new(array, dtype=dtype, device=device)
        assert (x.dtype, x.device, x.tolist()) == (dtype, device, [[0, 3], [1, 4], [2, 5]])
    with pytest.raises(df.DTypeError, match=r"0\.5 is not a value of I64"):
        df.Tensor1D.new(cupy.asarray(np.array([0.5])), dtype=df.I64, device=gpu)


def test_an_array_on_the_same_gpu_does_not_pass_through_the_host(machine):
    df.Tensor1D.new(stand_in.cupy.asarray(np.ones(3, np.float32)), device="cuda")
    assert machine.counts == {"launches": 1}


def test_exports_are_copies_unless_shared_and_never_see_an_update(gpu, cupy):
    class Shared:
        def __dlpack__(self, **request):
            return w.__dlpack__(**{**request, "copy": False})

        def __dlpack_device__(self):
            return w.__dlpack_device__()

    w = nn.parameter(tensor([1, 2], device=gpu))
    address = gpu.address(w._value.data)
    copied, shared = cupy.from_dlpack(w), cupy.from_dlpack(Shared())
    assert (copied.data.ptr == address, shared.data.ptr == address) == (False, True)
    optim.SGD(w, lr=1).update(cubic_gradients(w))
    assert gpu.to_host(copied).tolist() == gpu.to_host(shared).tolist() == [1, 2]
    assert np.from_dlpack(w, device="cpu").tolist() == [-2, -10]


@pytest.mark.gpu
def test_exchange_with_pytorch():
    with gpus.opened("cuda") as gpu:
        torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        given = torch.tensor([1, 2.5], dtype=torch.bfloat16, device="cuda", requires_grad=True)
        back = torch.from_dlpack(df.Tensor1D.new(given, device=gpu) * 2)
        assert (back.device.type, back.tolist()) == ("cuda", [2, 5])


def test_a_size_whose_bytes_would_wrap(gpu):
    tall = df.Tensor2D.zeros(2**31, 0, device=gpu)
    with pytest.raises(df.OutOfMemoryError):
        tall @ tall.T

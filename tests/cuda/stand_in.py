"""A stand-in for the parts of CuPy that need a driver, with two GPUs in host memory.

It has only what the CUDA device may use. Its arrays are the real CuPy's, from `arrays.py`.
It runs the real kernels, checks the current GPU at each call and the guards of memory after each
launch, and counts waits and transfers.
"""

import contextlib
import ctypes
import os
import sys
import weakref
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from dfpy._backends.cuda import cublas
from dfpy._backends.cuda import device as cuda_devices
from tests.cuda import emulator, solvers
from tests.cuda.state import GPUS, state


class Device:
    compute_capability = "80"

    def __init__(self, index):
        self._index, self.pci_bus_id = index, f"0000:0{index}:00.0"

    def __enter__(self):
        self._before = state.current
        _set_device(self._index)

    def __exit__(self, *error):
        _set_device(self._before)


def _set_device(index):
    assert 0 <= index < GPUS
    state.current = index


class Stream:
    def __init__(self, ptr=None, *, non_blocking=False):
        self.ptr = id(self) if ptr is None else ptr

    def begin_capture(self):
        assert self.ptr, "the default stream cannot be captured"
        state.counts["captures"] += 1
        state.captures[self.ptr] = []

    def end_capture(self):
        return Graph(state.captures.pop(self.ptr))

    def __enter__(self):
        state.entered[state.current].append(self.ptr)
        self.use()

    def __exit__(self, *error):
        state.entered[state.current].pop()
        state.streams[state.current] = state.entered[state.current][-1]

    def use(self):
        state.streams[state.current] = self.ptr

    def synchronize(self):
        assert self.ptr not in state.captures, "a stream under capture cannot be waited for"
        state.counts["waits"] += 1

    def record(self):
        return SimpleNamespace(done=True)


class Graph:
    """It holds addresses and keeps no memory alive, as a real one does."""

    def __init__(self, work):
        self._work, self._device = work, state.current

    def launch(self):
        assert state.current == self._device
        state.counts["graph launches"] += 1
        for each in self._work:
            each()


class Module:
    def load(self, cubin):
        self._binary, self._device = cubin, state.current

    def get_function(self, name):
        return partial(self._launch, emulator.Kernel(self._binary, name))

    def _launch(self, kernel, grid, block, args):
        (blocks,), (threads,) = grid, block
        assert state.current == self._device, "the kernel was loaded on another GPU"
        assert 0 < blocks < 2**31
        state.counts["launches"] += 1
        pointers = [each.data for each in args if type(each) is cupy.ndarray]
        for pointer in pointers:
            pointer.check_current()
        memories = [weakref.ref(pointer.mem._root) for pointer in pointers]
        given = [_argument(each) for each in args]

        def run():
            assert all(memory() for memory in memories), "a kernel was given freed memory"
            kernel.run(blocks, threads, given)
            for memory in memories:
                memory().check_guards()

        state.queue(run)


def _argument(given):
    if given is None or type(given) is cupy.ndarray:
        return ctypes.c_void_p(None if given is None else given.data.ptr)
    return given


class NcclCommunicator:
    """CuPy's signatures. The numbers go through MPI, so it works only in a job's ranks."""

    def __init__(self, ndev, commId, rank):
        from mpi4py import MPI

        self._ranks, self._device = MPI.COMM_WORLD.Dup(), state.current
        assert (ndev, rank) == (self._ranks.size, self._ranks.rank)
        tickets, devices = zip(*self._ranks.allgather((commId, state.current)))
        assert set(tickets) == {commId}
        assert len(set(devices)) == ndev, "two ranks have one GPU"

    def _array(self, address, count, datatype, stream):
        assert (state.current, state.streams[state.current]) == (self._device, stream)
        state.counts["nccl calls"] += 1
        dtype = np.dtype({1: "u1", 7: "f4", 8: "f8"}[datatype])
        return np.frombuffer(
            (ctypes.c_char * (count * dtype.itemsize)).from_address(address), dtype
        )

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        assert (sendbuf, op) == (recvbuf, nccl.NCCL_SUM)
        array = self._array(recvbuf, count, datatype, stream)
        self._ranks.Allreduce(array.copy(), array)

    def broadcast(self, sendbuff, recvbuff, count, datatype, root, stream):
        assert sendbuff == recvbuff
        self._ranks.Bcast(self._array(recvbuff, count, datatype, stream), root)


nccl = SimpleNamespace(
    available=True,
    get_unique_id=lambda: os.urandom(128),
    NcclCommunicator=NcclCommunicator,
    NCCL_SUM=0,
    NCCL_UINT8=1,
    NCCL_FLOAT32=7,
    NCCL_FLOAT64=8,
)


def _pool():
    return SimpleNamespace(free_all_blocks=lambda: state.counts.update(["pools emptied"]))


_libraries, _handles = solvers.libraries(state)
cupy = SimpleNamespace(
    get_default_memory_pool=_pool,
    get_default_pinned_memory_pool=_pool,
    cuda=SimpleNamespace(
        Device=Device,
        Module=Module,
        Stream=Stream,
        device=_handles,
        get_current_stream=lambda: Stream(state.streams[state.current]),
        runtime=SimpleNamespace(
            getDevice=lambda: state.current, getDeviceCount=lambda: GPUS, setDevice=_set_device
        ),
        nvrtc=SimpleNamespace(
            NVRTCError=RuntimeError,
            getVersion=lambda: emulator.VERSION,
            getSupportedArchs=lambda: (75, 80, 90),
            createProgram=lambda src, name, headers, include_names: src,
            compileProgram=lambda prog, options: None,
            getCUBIN=emulator.build,
            destroyProgram=lambda prog: None,
        ),
    ),
)
_pathfinder = SimpleNamespace(
    load_nvidia_dynamic_lib=lambda name: SimpleNamespace(abs_path=emulator.runtime_path())
)
_opened = {}


def _queueing_cublas(load=cublas.load_library):
    """Its products wait in a graph that is being captured, as kernels do."""
    library = load()
    multiply = library.cublasGemmStridedBatchedEx

    def run(*arguments):
        assert multiply(*arguments) == 0, "cuBLAS would refuse this product"

    def queue(*arguments):
        state.counts["products"] += 1
        state.queue(partial(run, *arguments))

    library.cublasGemmStridedBatchedEx = queue
    return library


@contextlib.contextmanager
def installed(opened=_opened):
    """In this block, "cuda" means the stand-in."""
    if emulator.why_not():
        pytest.skip(emulator.why_not())
    from tests.cuda import arrays  # CuPy may be missing, and is slow to import

    vars(cupy).update(arrays.NAMES)
    vars(cupy.cuda).update(arrays.CUDA_NAMES)
    with pytest.MonkeyPatch.context() as patch, arrays.views_only():
        for name in arrays.LAZY_MODULES:
            patch.delitem(sys.modules, name, raising=False)
        patch.setitem(sys.modules, "cupy", cupy)
        patch.setitem(sys.modules, "cupy.cuda.nccl", nccl)
        patch.setitem(sys.modules, "cupy_backends.cuda.libs", _libraries)
        patch.setitem(sys.modules, "cuda.pathfinder", _pathfinder)
        patch.setattr(cublas, "load_library", _queueing_cublas)
        patch.setattr(cuda_devices, "OPENED", opened)
        yield

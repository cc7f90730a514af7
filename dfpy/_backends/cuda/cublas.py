"""cuBLAS's batched product, through ctypes: CuPy's binding refuses a stream under capture."""

import ctypes
import importlib
import threading
import weakref
from collections.abc import Callable, Sequence
from ctypes import c_int, c_longlong, c_void_p
from functools import lru_cache
from typing import Any, Final, NamedTuple, final

from dfpy._backends.cuda.gpu import BYTE, Gpu
from dfpy._core.device import Array, Shape
from dfpy._dtypes import F32, WIDE, StorageType, name_of
from dfpy._errors import DeviceError, OutOfMemoryError

# From library_types.h and cublas_api.h.
_DATA_TYPES: Final = {"F32": 0, "F64": 1, "F16": 2, "BF16": 14}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_32F_FAST_TF32 = 68, 70, 77
_GEMM_DEFAULT: Final = -1
_DISALLOW_REDUCED_PRECISION_REDUCTION: Final = 16
_STATUS_ALLOC_FAILED: Final = 3

_MATRIX: Final = (c_void_p, c_int, c_int, c_longlong)  # address, type, leading size, batch stride
_PROTOTYPES: Final[dict[str, tuple[Any, ...]]] = {
    "cublasCreate_v2": (c_void_p,),
    "cublasDestroy_v2": (c_void_p,),
    "cublasSetMathMode": (c_void_p, c_int),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetWorkspace_v2": (c_void_p, c_void_p, ctypes.c_size_t),
    "cublasGemmStridedBatchedEx": (
        *(c_void_p, c_int, c_int, c_int, c_int, c_int),
        *(c_void_p, *_MATRIX, *_MATRIX, c_void_p, *_MATRIX),
        *(c_int, c_int, c_int),
    ),
}


class Matrices(NamedTuple):
    """How a batch of matrices lies in memory, in elements."""

    dtype: StorageType
    is_column_major: bool
    leading: int  # from one row to the next, or else from one column to the next
    stride: int  # from one matrix to the next


def load_library() -> ctypes.CDLL:
    """The one that CuPy would use."""
    found = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib("cublas")
    library = ctypes.CDLL(found.abs_path)
    for name, prototype in _PROTOTYPES.items():
        getattr(library, name).argtypes = prototype
    return library


@final
class _Handle:
    def __init__(self, library: ctypes.CDLL) -> None:
        self.pointer, self.workspace = c_void_p(), None
        self.stream: Any = None  # held, so that no other stream can get its address
        _check(library.cublasCreate_v2(ctypes.byref(self.pointer)))
        # At exit, CUDA may have shut down already.
        weakref.finalize(self, library.cublasDestroy_v2, self.pointer).atexit = False
        _check(library.cublasSetMathMode(self.pointer, _DISALLOW_REDUCED_PRECISION_REDUCTION))


@final
class Cublas:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._library = gpu, load_library()
        self._local = threading.local()  # a handle serves one thread
        self._workspace_bytes = (32 if gpu.capability >= 90 else 4) << 20  # as NVIDIA advises

    def multiply(
        self,
        sizes: tuple[int, int, int, int],
        matrices: Sequence[Matrices],
        addresses: Sequence[int],
        factors: tuple[float, float],
        allow_tf32: bool,
        empty: Callable[[Shape, StorageType], Array],
    ) -> None:
        """`result = a * left @ right + b * result`, for `factors` a and b and a row-major result.

        `sizes` are (batch, rows, inner, columns). The operands and the result come in that order.
        """
        (batch, rows, inner, columns), (left, right, result) = sizes, matrices
        if left.dtype == WIDE:
            compute, numbers = _COMPUTE_64F, _numbers(ctypes.c_double, *factors)
        else:
            is_fast = allow_tf32 and left.dtype == F32._numpy
            compute = _COMPUTE_32F_FAST_TF32 if is_fast else _COMPUTE_32F
            numbers = _numbers(ctypes.c_float, *factors)
        with self._gpu.selected():
            # cuBLAS is column-major, so it is asked for the transpose: right' left'.
            status = self._library.cublasGemmStridedBatchedEx(
                *(self._handle(empty), right.is_column_major, left.is_column_major),
                *(columns, rows, inner, numbers[0]),
                *(addresses[1], *_described(right), addresses[0], *_described(left)),
                *(numbers[1], addresses[2], *_described(result)),
                *(batch, compute, _GEMM_DEFAULT),
            )
        _check(status)

    def _handle(self, empty: Callable[[Shape, StorageType], Array]) -> c_void_p:
        if not hasattr(self._local, "handle"):
            self._gpu.cupy.get_default_memory_pool().free_all_blocks()  # cuBLAS allocates its own
            self._local.handle = _Handle(self._library)
        handle: _Handle = self._local.handle
        stream = self._gpu.cupy.cuda.get_current_stream()
        if handle.stream is None or stream.ptr != handle.stream.ptr:
            # Setting the stream drops the workspace, and under capture cuBLAS would allocate one.
            workspace: Any = empty((self._workspace_bytes,), BYTE)
            handle.stream = None
            _check(self._library.cublasSetStream_v2(handle.pointer, stream.ptr))
            place = workspace.data.ptr, workspace.nbytes
            _check(self._library.cublasSetWorkspace_v2(handle.pointer, *place))
            handle.stream, handle.workspace = stream, workspace
        return handle.pointer


@lru_cache(256)
def _numbers(kind: Any, *numbers: float) -> list[Any]:
    return [ctypes.byref(kind(number)) for number in numbers]


@lru_cache(4096)
def _described(matrices: Matrices) -> tuple[int, int, int]:
    return _DATA_TYPES[name_of(matrices.dtype)], matrices.leading, matrices.stride


def _check(status: int) -> None:
    if status == _STATUS_ALLOC_FAILED:
        raise OutOfMemoryError("matmul: the GPU has no room for cuBLAS. Keep fewer tensors alive.")
    if status:
        raise DeviceError(
            f"matmul: cuBLAS failed with status {status}. "
            "Check that the GPU has memory free, and that the driver suits the installed CUDA."
        )

"""cuBLAS's batched product, through ctypes: CuPy's binding refuses a stream under capture."""

import ctypes
import importlib
import threading
import weakref
from ctypes import c_int, c_longlong, c_void_p
from typing import Any, Final, NamedTuple, final

from dfpy._backends.cuda.gpu import Gpu
from dfpy._dtypes import F32, F64, StorageType, name_of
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
    "cublasGemmStridedBatchedEx": (
        *(c_void_p, c_int, c_int, c_int, c_int, c_int),
        *(c_void_p, *_MATRIX, *_MATRIX, c_void_p, *_MATRIX),
        *(c_int, c_int, c_int),
    ),
}
_SINGLES, _DOUBLES = (ctypes.c_float * 2)(0, 1), (ctypes.c_double * 2)(0, 1)


class Matrices(NamedTuple):
    """How a batch of matrices lies in memory, in elements."""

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
        self.pointer, self.stream = c_void_p(), 0
        _check(library.cublasCreate_v2(ctypes.byref(self.pointer)))
        # At exit, CUDA may have shut down already.
        weakref.finalize(self, library.cublasDestroy_v2, self.pointer).atexit = False
        _check(library.cublasSetMathMode(self.pointer, _DISALLOW_REDUCED_PRECISION_REDUCTION))


@final
class Cublas:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._library = gpu, load_library()
        self._local = threading.local()  # a handle serves one thread

    def multiply(
        self,
        sizes: tuple[int, int, int, int],
        addresses: tuple[int, int, int],
        left: Matrices,
        right: Matrices,
        dtype: StorageType,
        *,
        adds: bool,
        allow_tf32: bool,
    ) -> None:
        """Write or add to contiguous matrices. `sizes` are (batch, rows, inner, columns)."""
        (batch, rows, inner, columns), kind, library = (
            sizes,
            _DATA_TYPES[name_of(dtype)],
            self._library,
        )
        compute = _COMPUTE_32F_FAST_TF32 if allow_tf32 and dtype == F32._numpy else _COMPUTE_32F
        compute, numbers = (_COMPUTE_64F, _DOUBLES) if dtype == F64._numpy else (compute, _SINGLES)
        zero = ctypes.addressof(numbers)
        one = zero + ctypes.sizeof(numbers) // 2
        with self._gpu.selected():
            # cuBLAS is column-major, so it is asked for the transpose: right' left'.
            status = library.cublasGemmStridedBatchedEx(
                *(self._handle(), right.is_column_major, left.is_column_major),
                *(columns, rows, inner, one),
                *(addresses[1], kind, right.leading, right.stride),
                *(addresses[0], kind, left.leading, left.stride),
                one if adds else zero,
                *(addresses[2], kind, columns, rows * columns),
                *(batch, compute, _GEMM_DEFAULT),
            )
        _check(status)

    def _handle(self) -> c_void_p:
        if not hasattr(self._local, "handle"):
            self._gpu.cupy.get_default_memory_pool().free_all_blocks()  # cuBLAS allocates its own
            self._local.handle = _Handle(self._library)
        handle: _Handle = self._local.handle
        stream = self._gpu.cupy.cuda.get_current_stream().ptr
        if stream != handle.stream:
            _check(self._library.cublasSetStream_v2(handle.pointer, stream))
            handle.stream = stream
        return handle.pointer


def _check(status: int) -> None:
    if status == _STATUS_ALLOC_FAILED:
        raise OutOfMemoryError("matmul: the GPU has no room for cuBLAS. Keep fewer tensors alive.")
    if status:
        raise DeviceError(
            f"matmul: cuBLAS failed with status {status}. "
            "Check that the GPU has memory free, and that the driver suits the installed CUDA."
        )

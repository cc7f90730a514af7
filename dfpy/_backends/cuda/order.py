"""Sorting and running totals on a GPU, by CuPy's routines."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final

from dfpy._backends.cuda.device import CudaDevice, kernel_for
from dfpy._backends.cuda.reduce import widest
from dfpy._core.device import Array
from dfpy._dtypes import INDEX
from dfpy._errors import OutOfMemoryError
from dfpy._ops.scans import Cumprod, Cumsum
from dfpy._ops.sorting import TopK

# CuPy's scan takes the short rows of a block one after another, and counts threads in 32 bits.
_SCANNED_FROM: Final = 32
_MOST_SCANNED: Final = 1 << 30


@kernel_for(TopK)
def _top_k(op: TopK, device: CudaDevice, x: Array) -> Array:
    rows = device.contiguous(x.swapaxes(op.axis, -1))
    ranks = device.empty(rows.shape, INDEX)
    kernel = device.gpu.kernel("ranks", "ranks", S=x.dtype, T=widest(x.dtype))
    device.gpu.launch(kernel, x.size, x.size, rows, int(op.largest), ranks)
    if x.size == x.shape[op.axis]:  # one row, which CuPy sorts by radix if it has one axis
        ranks = ranks.reshape((x.size,))
    order = argsort(device, ranks).reshape(rows.shape)
    return device.contiguous(device.index(order, (..., slice(op.k))).swapaxes(op.axis, -1))


@kernel_for(Cumsum, Cumprod)
def _scan(op: Cumsum | Cumprod, device: CudaDevice, x: Array) -> Any:
    length = x.shape[op.axis]
    if length < _SCANNED_FROM or not 0 < x.size <= _MOST_SCANNED:
        return op.compute(device, x)
    result, direction = device.empty(x.shape, x.dtype), slice(None, None, 1 - 2 * op.is_reversed)
    source, target = (each.swapaxes(op.axis, -1)[..., direction] for each in (x, result))
    rows = device.copy(source, widest(x.dtype)).reshape((x.size // length, length))
    with _in_cupy(op.name, device):
        # With no axis, CuPy would call CUB, whose sums differ from run to run.
        totals = getattr(device.gpu.cupy, op.name)(rows, axis=1)
    device.write(target, device.reshape(totals, target.shape))
    return result


def argsort(device: CudaDevice, integers: Array) -> Array:
    """Stable, along the last axis of a contiguous array."""
    if not integers.size:
        return device.empty(integers.shape, INDEX)
    with _in_cupy("sort", device):
        order: Array = device.gpu.cupy.argsort(integers)
    return device.contiguous(order)


@contextmanager
def _in_cupy(operation: str, device: CudaDevice) -> Iterator[None]:
    try:
        with device.gpu.selected():
            yield
    except MemoryError as error:
        raise OutOfMemoryError(
            f"{operation}: {device.name} has no room for its scratch memory. "
            "Use smaller batches, or keep fewer tensors and tapes alive."
        ) from error

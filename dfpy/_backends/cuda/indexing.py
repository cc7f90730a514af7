"""Gathering and scattering on a GPU. An index out of range picks zeros."""

import math
from collections.abc import Sequence
from typing import Final

from dfpy._backends.cuda.device import CudaDevice, kernel_for
from dfpy._backends.cuda.order import argsort
from dfpy._backends.cuda.plans import struct
from dfpy._core.device import Array, Shape
from dfpy._dtypes import I32, INDEX, computing_type
from dfpy._ops.indexing import Gather, Lookup, Scatter
from dfpy._spec.axes import MAX_RANK

_LEAST_CHUNK: Final = 256  # fewer picks of one position are added in order, as on the CPU


@kernel_for(Gather)
def _gather(op: Gather, device: CudaDevice, table: Array, indices: Array) -> Array:
    positions, size, inner = _slices(device, op.lookup, table.shape, indices)
    picked = device.empty(op.lookup.picked(table.shape, indices.shape), table.dtype)
    arguments = size, positions.size, inner, device.contiguous(table), positions, picked
    device.launch_each("slices", "gather", table.dtype, picked.size, *arguments)
    return picked


@kernel_for(Scatter)
def _scatter(op: Scatter, device: CudaDevice, picked: Array, indices: Array) -> Array:
    positions, size, inner = _slices(device, op.lookup, op.table, indices)
    count, dtype = positions.size, picked.dtype
    if not (count and size):
        return device.full(op.table, 0, dtype)
    order, runs = _runs(device, positions, size)
    # So a thread adds at most about three times the root of `count` terms.
    chunk, picked = max(_LEAST_CHUNK, math.isqrt(count)), device.contiguous(picked)
    sums = device.empty((picked.size // count * (count // chunk),), computing_type(dtype))
    table, given = device.empty(op.table, dtype), (count, inner, chunk, picked, order)
    device.launch_each("slices", "sum_chunks", dtype, sums.size, *given, positions, sums)
    device.launch_each("slices", "scatter", dtype, table.size, size, *given, runs, sums, table)
    return table


def _slices(
    device: CudaDevice, lookup: Lookup, table: Shape, indices: Array
) -> tuple[Array, int, int]:
    """The table as (outer, size, inner): the positions along its middle, `size` and `inner`."""
    _, axis, depth, is_elementwise, wraps, padding, _ = lookup
    positions = device.empty(indices.shape if depth == 1 else indices.shape[:-1], INDEX)
    sizes, inner = table[axis : axis + depth], math.prod(table[axis + depth :])
    device.launch_each(
        *("positions", "locate", INDEX, positions.size, device.contiguous(indices), depth),
        *(_padded(sizes), int(wraps), int(padding is not None), padding or 0),
        *(device.faults.record, device.faults.site(type(lookup).refuse, lookup, table), positions),
    )
    if not is_elementwise:
        return positions, math.prod(sizes), inner
    strides = [math.prod(table[n + 1 :]) * (n != axis) for n in range(len(table))]
    arguments = len(table), _padded(indices.shape), _padded(strides), inner, positions
    device.launch_each("positions", "flatten", INDEX, positions.size, *arguments)
    return positions, math.prod(table), 1


def _runs(device: CudaDevice, positions: Array, size: int) -> tuple[Array, Array]:
    """The picks in order of position, and where each position's start and stop among those."""
    count = positions.size
    keys = device.empty((count,), I32._numpy if size < 1 << 31 else INDEX)  # fewer bits sort faster
    device.launch_each("positions", "sort_keys", keys.dtype, count, size, positions, keys)
    order, runs = argsort(device, keys), device.full((size, 2), 0, INDEX)
    device.launch_each("positions", "find_runs", INDEX, count, positions, order, runs)
    return order, runs


def _padded(numbers: Sequence[int]) -> Array:
    return struct(*numbers, *[1] * (MAX_RANK - len(numbers)))

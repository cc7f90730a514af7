"""The innermost steps of stencils, written in vector instructions."""

from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dfpy._devices.cpu.codegen.lanes import I32, I64, Lanes, shuffle, splat
from dfpy._devices.cpu.kernels.intrinsics import instruction
from dfpy._devices.cpu.kernels.vectors import lanes_of, load_vector, store_vector

RUN_VECTORS: Final = 4  # independent sums, to hide the latency of each


def _zeros(builder: Any, like: Any) -> list[Any]:
    zero = ir.VectorType(like.type.pointee, lanes_of(like))(None)
    return [cgutils.alloca_once_value(builder, zero) for _ in range(RUN_VECTORS)]


def _vector(builder: Any, pointer: Any, number: int) -> Lanes:
    lanes = lanes_of(pointer)
    return Lanes(builder, load_vector(builder, pointer, I64(number * lanes), lanes))


def _add_weighted_runs(
    builder: Any, count: Any, weights: Any, source: Any, offsets: Any, totals: Any
) -> None:
    """totals += weights[k] * source[offsets[k]:] for each k, over `RUN_VECTORS` vectors."""
    sums, lanes = _zeros(builder, source), lanes_of(source)
    with cgutils.for_range(builder, count) as loop:
        weight, offset = (builder.load(builder.gep(p, [loop.index])) for p in (weights, offsets))
        factor, run = Lanes(builder, splat(builder, weight, lanes)), builder.gep(source, [offset])
        for v, total in enumerate(sums):
            so_far = factor.wrap(builder.load(total))
            builder.store(factor.times_plus(_vector(builder, run, v), so_far).value, total)
    for v, total in enumerate(sums):
        result = _vector(builder, totals, v) + Lanes(builder, builder.load(total))
        store_vector(builder, result.value, totals, I64(v * lanes))


def _masked_dot(builder: Any, count: Any, left: Any, right: Any, mask: Any) -> Any:
    """The sum of products where `mask` is positive. A factor of 0 would not hide an infinity."""
    sums, lanes = _zeros(builder, left), lanes_of(left)
    with cgutils.for_range_slice(builder, I64(0), count, I64(RUN_VECTORS * lanes)) as (start, _):
        for v, total in enumerate(sums):
            a, b, on = (_vector(builder, builder.gep(p, [start]), v) for p in (left, right, mask))
            product = a.like(0).replace(on > 0, a * b)
            builder.store((product + a.wrap(builder.load(total))).value, total)
    result = builder.load(sums[0])
    for total in sums[1:]:
        result = builder.fadd(result, builder.load(total))
    while lanes > 1:
        lanes //= 2
        halves = (shuffle(builder, result, result, range(n, n + lanes)) for n in (0, lanes))
        result = builder.fadd(*halves)
    return builder.extract_element(result, I32(0))


add_weighted_runs = instruction(types.void, _add_weighted_runs)
masked_dot = instruction(lambda count, left, right, mask: left.dtype, _masked_dot)

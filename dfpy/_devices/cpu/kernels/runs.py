"""The innermost steps of stencils and of pooling, written in vector instructions."""

from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dfpy._devices.cpu.codegen.lanes import I32, I64, Lanes, shuffle, splat
from dfpy._devices.cpu.kernels.intrinsics import instruction
from dfpy._devices.cpu.kernels.tiles import lanes_of, load_vector, store_vector

RUN_VECTORS: Final = 4  # independent sums, to hide the latency of each
POOLED_PLANES: Final = 8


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


def _find_winners(
    builder: Any,
    sign: Any,
    planes: Any,
    plane_offsets: Any,
    corner: Any,
    pitch: Any,
    lines: Any,
    width: Any,
    out: Any,
    out_offsets: Any,
) -> None:
    """In `POOLED_PLANES` planes at once, the first NaN or else the first largest `sign * pixel`.

    The window starts at position `corner`, and is not empty.
    """

    def pointers(base: Any, offsets: Any) -> list[Any]:
        places = (builder.gep(offsets, [I64(lane)]) for lane in range(POOLED_PLANES))
        return [builder.gep(base, [builder.load(place)]) for place in places]

    sources = pointers(planes, plane_offsets)
    signs = Lanes(builder, splat(builder, sign, POOLED_PLANES))
    best = cgutils.alloca_once_value(builder, signs.like(float("-inf")).value)
    winners = cgutils.alloca_once_value(builder, splat(builder, corner, POOLED_PLANES))
    with cgutils.for_range(builder, lines) as y, cgutils.for_range(builder, width) as x:
        position = builder.add(builder.add(corner, builder.mul(y.index, pitch)), x.index)
        pixels = signs.value.type(ir.Undefined)
        for lane, source in enumerate(sources):
            pixel = builder.load(builder.gep(source, [position]))
            pixels = builder.insert_element(pixels, pixel, I32(lane))
        value, so_far = builder.fmul(pixels, signs.value), builder.load(best)
        wins = builder.and_(
            builder.fcmp_unordered(">", value, so_far), builder.fcmp_ordered("==", so_far, so_far)
        )
        builder.store(builder.select(wins, value, so_far), best)
        here = splat(builder, position, POOLED_PLANES)
        builder.store(builder.select(wins, here, builder.load(winners)), winners)
    found = builder.load(winners)
    for lane, target in enumerate(pointers(out, out_offsets)):
        builder.store(builder.extract_element(found, I32(lane)), target)


add_weighted_runs = instruction(types.void, _add_weighted_runs)
masked_dot = instruction(lambda count, left, right, mask: left.dtype, _masked_dot)
find_winners = instruction(types.void, _find_winners)

"""A vector register as a type in kernels, for loops that LLVM would not vectorise well.

A register holds the floats that a pointer's elements are computed in: float32 for the 16-bit ones.
The arithmetic operators work lane by lane, and spread a number over all lanes.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir

from dfpy._backends.cpu.compiler.host import host
from dfpy._backends.cpu.compiler.intrinsics import instruction
from dfpy._backends.cpu.compiler.lanes import (
    FLOAT_TYPES,
    I16,
    I32,
    I64,
    Lanes,
    first_lanes,
    shuffle,
)
from dfpy._backends.cpu.compiler.numbers import converted
from dfpy._backends.cpu.compiler.vectors import lanes_of, load_vector, store_vector

Register: TypeAlias = Any


def lanewise(formula: Callable[..., Lanes]) -> Any:
    """A function for kernels, of a register and then registers or numbers."""

    def emit(builder: Any, *values: Any) -> Any:
        return formula(
            *[Lanes(builder, converted(values[0].type, builder, x)) for x in values]
        ).value

    return instruction(emit)


def widened(builder: Any, value: Any) -> Any:
    """16-bit floats as float32. bfloat16 comes as its bits."""
    count = value.type.count
    single, words = ir.VectorType(FLOAT_TYPES[4], count), ir.VectorType(I32, count)
    if value.type.element == I16:
        return builder.bitcast(builder.shl(builder.zext(value, words), words([16] * count)), single)
    return builder.fpext(value, single) if value.type.element == FLOAT_TYPES[2] else value


def _load(builder: Any, pointer: Any) -> Any:
    return widened(builder, load_vector(builder, pointer, I64(0), lanes_of(pointer)))


def _whole_or_part(builder: Any, count: Any, lanes: int, emit: Callable[[Any], Any]) -> Any:
    """`emit(mask)`. Before AVX-512, a masked move is slow enough to be worth a branch."""
    if host().has("avx512bw"):
        return emit(first_lanes(builder, _clamped(builder, count, lanes), lanes))
    outcomes = []
    with builder.if_else(builder.icmp_signed(">=", count, I64(lanes))) as branches:
        for branch, is_whole in zip(branches, (True, False)):
            with branch:
                mask = None if is_whole else first_lanes(builder, count, lanes)
                outcomes.append((emit(mask), builder.block))
    if outcomes[0][0] is None:
        return None
    result = builder.phi(outcomes[0][0].type)
    for outcome in outcomes:
        result.add_incoming(*outcome)
    return result


def _clamped(builder: Any, count: Any, lanes: int) -> Any:
    return builder.select(builder.icmp_signed("<", count, I64(lanes)), count, I64(lanes))


def _load_some(builder: Any, pointer: Any, count: Any) -> Any:
    lanes = lanes_of(pointer)

    def emit(mask: Any) -> Any:
        return load_vector(builder, pointer, I64(0), lanes, mask)

    return widened(builder, _whole_or_part(builder, count, lanes, emit))


def _store_some(builder: Any, pointer: Any, value: Any, count: Any) -> None:
    def emit(mask: Any) -> None:
        store_vector(builder, value, pointer, I64(0), mask)

    _whole_or_part(builder, count, value.type.count, emit)


def _stream(builder: Any, pointer: Any, value: Any) -> None:
    place = builder.bitcast(pointer, value.type.as_pointer())
    streamed = builder.store(value, place, align=host().vector_bytes)
    streamed.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


def _spread(builder: Any, pointer: Any, number: Any) -> Any:
    element = FLOAT_TYPES[8 if pointer.type.pointee == FLOAT_TYPES[8] else 4]
    return converted(ir.VectorType(element, lanes_of(pointer)), builder, number)


def emit_total(builder: Any, value: Any) -> Any:
    lanes = value.type.count
    while lanes > 1:
        lanes //= 2
        halves = (shuffle(builder, value, value, range(n, n + lanes)) for n in (0, lanes))
        value = builder.fadd(*halves)
    return builder.extract_element(value, I32(0))


def _totals(builder: Any, pointer: Any) -> Any:
    lanes = lanes_of(pointer)
    sums = [load_vector(builder, pointer, I64(n * lanes), lanes) for n in range(lanes)]
    while sums[1:]:  # each round adds neighbouring lanes, and puts two registers' sums in one
        sums = [
            builder.fadd(*[shuffle(builder, a, b, range(n, 2 * lanes, 2)) for n in (0, 1)])
            for a, b in zip(sums[::2], sums[1::2])
        ]
    return sums[0]


def _half_as_doubles(half: int) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        count = value.type.count // 2
        floats = shuffle(builder, value, value, range(half * count, (half + 1) * count))
        return builder.fpext(floats, ir.VectorType(FLOAT_TYPES[8], count))

    return instruction(emit)


def _narrowed(builder: Any, *halves: Any) -> Any:
    count = halves[0].type.count
    low, high = (builder.fptrunc(each, ir.VectorType(FLOAT_TYPES[4], count)) for each in halves)
    return shuffle(builder, low, high, range(2 * count))


def _lane_numbers(x: Lanes) -> Lanes:
    vector = x.value.type
    return x.wrap(vector([float(number) for number in range(vector.count)]))


load = instruction(_load)
store = instruction(lambda builder, p, value: store_vector(builder, value, p, I64(0)))
# Of the first `count` lanes, where that may be any number. The others load as zeros.
load_some = instruction(_load_some)
store_some = instruction(_store_some)
stream = instruction(_stream)  # past the caches, to an aligned place
# A number in every lane of a register for the pointer's elements.
spread = instruction(_spread)
total = instruction(emit_total)
# Of as many registers in memory as one has lanes, each in its own lane.
totals = instruction(_totals)
times_plus = lanewise(Lanes.times_plus)
# A register of floats as two of doubles, and back.
lower_doubles, upper_doubles = _half_as_doubles(0), _half_as_doubles(1)
narrowed = instruction(_narrowed)
# `x` in the lanes before `end`, or from `first` on, and `other` in the rest.
before_lane = lanewise(lambda x, end, other: other.replace(_lane_numbers(x) < end, x))
from_lane = lanewise(lambda x, first, other: x.replace(_lane_numbers(x) < first, other))

"""The expression language's primitives as LLVM vector instructions."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar, Final

from llvmlite import ir

from dfpy._devices.cpu.codegen.lanes import FLOAT_TYPES, Lanes, call, suffix
from dfpy._expressions.machine import DOUBLE, SINGLE, Format


def _format(x: Lanes) -> Format:
    return SINGLE if x.bits == 32 else DOUBLE


def _convert(x: Lanes, instruction: str, itemsize: int) -> Lanes:
    vector = ir.VectorType(FLOAT_TYPES[itemsize], x.value.type.count)
    return x.wrap(getattr(x.builder, instruction)(x.value, vector))


def _power_of_two(n: Lanes) -> Lanes:
    form = _format(n)
    return (n + (form.shifter + form.bias)).on_bits(("shl", form.fraction_bits))


def _rebased(x: Lanes) -> Lanes:
    """Moves the bit patterns so that the exponent field steps up at sqrt(2), and not at 2."""
    return x.on_bits(("sub", x.like(math.sqrt(0.5))), ("add", x.like(1)))


def _significand(x: Lanes) -> Lanes:
    fraction = (1 << _format(x).fraction_bits) - 1
    return _rebased(x).on_bits(("and_", fraction), ("add", x.like(math.sqrt(0.5))))


def _exponent(x: Lanes) -> Lanes:
    form = _format(x)
    unit = float(1 << form.fraction_bits)
    shifted = _rebased(x).on_bits(("lshr", form.fraction_bits), ("or_", x.like(unit)))
    return shifted - (unit + form.bias)


def _intrinsic(name: str) -> Callable[..., Lanes]:
    return lambda x, *others: x.intrinsic(name, *others)


_OPERATIONS: Final[dict[str, Callable[..., Lanes]]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "negative": lambda x: x.emit("fneg"),
    "abs": _intrinsic("fabs"),
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil", "rint", "copysign", "fma")},
    **{f"library_{name}": _intrinsic(name) for name in ("sin", "cos", "tan")},
    "multiply_add": Lanes.times_plus,
    "power_of_two": _power_of_two,
    "significand": _significand,
    "exponent": _exponent,
    "widen": lambda x: _convert(x, "fpext", 8),
    "narrow": lambda x: _convert(x, "fptrunc", 4),
    "less": lambda a, b: a.compare("<", b),
    "less_equal": lambda a, b: a.compare("<=", b),
    "equal": lambda a, b: a.compare("==", b),
    "not_equal": lambda a, b: a.compare("!=", b),
    "and": lambda a, b: a.emit("and_", b),
    "or": lambda a, b: a.emit("or_", b),
    "xor": lambda a, b: a.emit("xor", b),
    "not": lambda a: a.emit("not_"),
    "where": lambda mask, a, b: b.replace(mask, a),
}


class VectorRenderer:
    """Emits a program for vectors like `blank`."""

    supplied: ClassVar[frozenset[str]] = frozenset()  # the C library's functions are scalar

    def __init__(self, blank: Lanes) -> None:
        self.form = _format(blank)
        self._blank = blank
        self._wide = blank.wrap(ir.VectorType(FLOAT_TYPES[8], blank.value.type.count)(None))

    def constant(self, number: float, is_wide: bool) -> Lanes:
        return (self._wide if is_wide else self._blank).like(number)

    def call(self, operation: str, arguments: Sequence[Lanes]) -> Lanes:
        return _OPERATIONS[operation](*arguments)

    def rarely(self, condition: Lanes, rare: Callable[[], Lanes], usual: Lanes) -> Lanes:
        builder, mask = usual.builder, condition.value
        name = f"llvm.vector.reduce.or.{suffix(mask.type)}"
        is_needed, before = call(builder, name, mask.type.element, [mask]), builder.block
        with builder.if_then(is_needed, likely=False):
            mixed, inside = usual.replace(condition, rare()), builder.block
        result = builder.phi(usual.value.type)
        result.add_incoming(usual.value, before)
        result.add_incoming(mixed.value, inside)
        return usual.wrap(result)

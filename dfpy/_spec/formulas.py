"""Numbers that carry their formula in the sizes of an export's dynamic axes.

Each is an ordinary `int` or `float` with the example's value. What Python does with it beyond
arithmetic, as in `range(n)`, loses the formula. The export finds those uses by tracing again.
"""

from __future__ import annotations

import math
import numbers
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Final, NamedTuple, Self, TypeAlias, cast, final

from dfpy._sites import Position, callers_position


class Call(NamedTuple):
    function: str  # in `FUNCTIONS`
    left: Formula
    right: Formula


class Polynomial(NamedTuple):
    """Each term is its factors, which are axes' names or calls, and its coefficient."""

    terms: tuple[tuple[tuple[str | Call, ...], int], ...]


# A polynomial is a whole number, and a call outside any polynomial is a float.
Formula: TypeAlias = Polynomial | Call | float

FUNCTIONS: Final[dict[str, Callable[[Any, Any], Any]]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Pow": operator.pow,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "Min": min,
    "Max": max,
}


class Comparison(NamedTuple):
    """One that the user's code made, and so may have branched on."""

    test: Callable[[Any, Any], bool]
    left: Formula
    right: Formula
    position: Position

    def outcome(self, sizes: Mapping[str, int]) -> bool:
        return self.test(evaluate(self.left, sizes), evaluate(self.right, sizes))


@dataclass
class Watch:
    """What one trace did with its sizes."""

    # By its turn in `given`, what a plain number stands for: axes, their factor, and an addend.
    hints: Mapping[int, tuple[Sequence[str], int, int]]
    axes: dict[str, int] = field(default_factory=dict)
    comparisons: list[Comparison] = field(default_factory=list)
    given: list[float] = field(default_factory=list)  # the plain numbers that operations got

    def recovered(self, number: Any) -> Any:
        hint = self.hints.get(len(self.given))
        self.given.append(number)
        if hint is None:
            return number
        found = math.prod([self.axes[name] for name in hint[0]]) * hint[1] + hint[2]
        return found if found == number else number


watching: Final[ContextVar[Watch | None]] = ContextVar("watching", default=None)
current_watch: Final = watching.get


def _arithmetic(function: str) -> tuple[Callable[[Any, Any], Any], ...]:
    return lambda a, b: _apply(function, a, b), lambda a, b: _apply(function, b, a)


def _comparing(test: Callable[[Any, Any], bool]) -> Callable[..., Any]:
    def compare(left: Any, right: Any = 0) -> Any:
        watch, position = current_watch(), callers_position()
        if watch and position and isinstance(right, int | float):
            watch.comparisons.append(
                Comparison(test, formula_of(left), formula_of(right), position)
            )
        return test(plain(left), plain(right))

    return compare


class Dynamic:
    formula: Formula

    if not TYPE_CHECKING:
        __add__, __radd__ = _arithmetic("Add")
        __sub__, __rsub__ = _arithmetic("Sub")
        __mul__, __rmul__ = _arithmetic("Mul")
        __truediv__, __rtruediv__ = _arithmetic("Div")
        __floordiv__, __rfloordiv__ = _arithmetic("FloorDiv")
        __mod__, __rmod__ = _arithmetic("Mod")
        __pow__, __rpow__ = _arithmetic("Pow")
        __lt__, __le__, __gt__, __ge__, __eq__, __ne__, __bool__ = (
            _comparing(getattr(operator, name))
            for name in ("lt", "le", "gt", "ge", "eq", "ne", "ne")
        )

    def __neg__(self) -> Any:
        return _apply("Mul", self, -1)

    def __hash__(self) -> int:
        return hash(plain(self))

    def __reduce__(self) -> tuple[object, ...]:
        return type(plain(self)), (plain(self),)

    def __deepcopy__(self, memo: object) -> Self:
        return self


@final
class DynamicInt(Dynamic, int):
    pass


@final
class DynamicFloat(Dynamic, float):
    pass


def axis(name: str, size: int) -> int:
    number: int = _carrying(size, Polynomial((((name,), 1),)))
    return number


def plain(number: Any) -> Any:
    if not isinstance(number, Dynamic):
        return number
    return (
        int.__int__(number) if isinstance(number, int) else float.__float__(cast("float", number))
    )


def formula_of(number: Any) -> Formula:
    if isinstance(number, Dynamic):
        return number.formula
    return _sum([((), int(number))]) if isinstance(number, numbers.Integral) else float(number)


def are_same(left: Sequence[int], right: Sequence[int]) -> bool:
    """Whatever the sizes of the dynamic axes."""
    is_dynamic = DynamicInt in map(type, (*left, *right))
    return left == right and (
        not is_dynamic or [*map(formula_of, left)] == [*map(formula_of, right)]
    )


def as_float(number: float) -> float:
    return (
        cast("float", _apply("Mul", number, 1.0)) if isinstance(number, Dynamic) else float(number)
    )


def smaller(number: int, limit: int) -> int:
    """`min`, which keeps the formulas."""
    return (
        min(number, limit) if type(number) is type(limit) is int else _apply("Min", number, limit)
    )


def larger(number: int, limit: int) -> int:
    return (
        max(number, limit) if type(number) is type(limit) is int else _apply("Max", number, limit)
    )


def evaluate(formula: Formula | str, sizes: Mapping[str, int]) -> Any:
    if isinstance(formula, Call):
        return FUNCTIONS[formula.function](*[evaluate(each, sizes) for each in formula[1:]])
    if isinstance(formula, Polynomial):
        return sum(n * math.prod([evaluate(x, sizes) for x in each]) for each, n in formula.terms)
    return sizes[formula] if isinstance(formula, str) else formula


def is_never_negative(formula: Formula) -> bool:
    """As far as is plain to see. Every dynamic axis has a size of 1 or more."""
    if isinstance(formula, Call):
        sides = is_never_negative(formula.left), is_never_negative(formula.right)
        return any(sides) if formula.function == "Max" else all(sides)
    if not isinstance(formula, Polynomial):
        return formula >= 0
    calls = [x for factors, _ in formula.terms for x in factors if isinstance(x, Call)]
    least = sum(n for factors, n in formula.terms if all(isinstance(x, str) for x in factors))
    is_rising = all(n > 0 for factors, n in formula.terms if factors)
    return is_rising and least >= 0 and all(map(is_never_negative, calls))


def _apply(function: str, a: Any, b: Any) -> Any:
    if not (isinstance(a, numbers.Real) and isinstance(b, numbers.Real)):
        return NotImplemented
    value, left, right = FUNCTIONS[function](plain(a), plain(b)), formula_of(a), formula_of(b)
    if isinstance(left, Polynomial) and isinstance(right, Polynomial) and function != "Div":
        if function != "Pow":
            return _carrying(value, _combined(function, left, right))
        if not isinstance(b, Dynamic) and 0 <= (power := plain(b)) <= 8:
            return math.prod([a] * power)
    is_float = isinstance(value, float) and function not in ("FloorDiv", "Mod")
    return _carrying(value, Call(function, left, right)) if is_float else value


def _carrying(value: Any, formula: Formula) -> Any:
    if isinstance(formula, Polynomial) and not any(factors for factors, _ in formula.terms):
        return value
    number = (DynamicInt if isinstance(formula, Polynomial) else DynamicFloat)(value)
    number.formula = formula
    return number


def _combined(function: str, left: Polynomial, right: Polynomial) -> Polynomial:
    if function == "Mul":
        return _sum((a + b, m * n) for a, m in left.terms for b, n in right.terms)
    if function in ("Add", "Sub"):
        sign = 1 if function == "Add" else -1
        return _sum([*left.terms, *[(factors, sign * n) for factors, n in right.terms]])
    if function in ("Min", "Max"):
        for high, low in ((left, right), (right, left)):
            if is_never_negative(_combined("Sub", high, low)):
                return high if function == "Max" else low
    elif len(right.terms) == 1:
        ((divisors, divisor),) = right.terms
        if all(n % divisor == 0 and Counter(divisors) <= Counter(x) for x, n in left.terms):
            rest = [
                ((Counter(x) - Counter(divisors)).elements(), n // divisor) for x, n in left.terms
            ]
            return _sum(rest if function == "FloorDiv" else [])
    return _sum([([Call(function, left, right)], 1)])


def _sum(terms: Iterable[tuple[Iterable[str | Call], int]]) -> Polynomial:
    found: dict[tuple[str | Call, ...], int] = {}
    for factors, coefficient in terms:
        key = tuple(sorted(factors, key=repr))
        found[key] = found.get(key, 0) + coefficient
    return Polynomial(tuple(sorted([each for each in found.items() if each[1]], key=repr)))

"""The expression language: a tree of scalar operations, written with Python's operators."""

from collections.abc import Callable, Iterable
from typing import Final, TypeAlias, final

# Operations that IEEE 754 rounds correctly, so that every implementation gives the same bits.
EXACT: Final = frozenset(
    {"input", "constant", "add", "subtract", "multiply", "divide", "negative", "abs", "sqrt"}
    | {"less", "less_equal", "equal", "not_equal", "and", "or", "xor", "not", "where"}
)
PREDICATES: Final = frozenset(
    {"less", "less_equal", "equal", "not_equal", "and", "or", "xor", "not"}
)


@final
class Expr:
    """One operation on its arguments. Equal trees have equal `text`, which names a kernel."""

    __slots__ = ("arguments", "number", "operation", "text")

    def __init__(self, operation: str, *arguments: "Operand", number: float = 0) -> None:
        self.operation = operation
        self.arguments = tuple(map(as_expr, arguments))
        self.number = number  # a constant's value, or an input's position
        inner = ",".join(argument.text for argument in self.arguments) or repr(number)
        self.text: str = f"{operation}({inner})"

    def __repr__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        raise TypeError("An expression has no truth value. Choose with where(condition, a, b).")

    def __add__(self, other: "Operand") -> "Expr":
        return Expr("add", self, other)

    def __radd__(self, other: float) -> "Expr":
        return Expr("add", other, self)

    def __sub__(self, other: "Operand") -> "Expr":
        return Expr("subtract", self, other)

    def __rsub__(self, other: float) -> "Expr":
        return Expr("subtract", other, self)

    def __mul__(self, other: "Operand") -> "Expr":
        return Expr("multiply", self, other)

    def __rmul__(self, other: float) -> "Expr":
        return Expr("multiply", other, self)

    def __truediv__(self, other: "Operand") -> "Expr":
        return Expr("divide", self, other)

    def __rtruediv__(self, other: float) -> "Expr":
        return Expr("divide", other, self)

    def __pow__(self, other: "Operand") -> "Expr":
        return Expr("pow", self, other)

    def __neg__(self) -> "Expr":
        return Expr("negative", self)

    def __abs__(self) -> "Expr":
        return Expr("abs", self)

    def __lt__(self, other: "Operand") -> "Expr":
        return Expr("less", self, other)

    def __le__(self, other: "Operand") -> "Expr":
        return Expr("less_equal", self, other)

    def __gt__(self, other: "Operand") -> "Expr":
        return Expr("less", other, self)

    def __ge__(self, other: "Operand") -> "Expr":
        return Expr("less_equal", other, self)

    def __and__(self, other: "Expr") -> "Expr":
        return Expr("and", self, other)

    def __or__(self, other: "Expr") -> "Expr":
        return Expr("or", self, other)

    def __xor__(self, other: "Expr") -> "Expr":
        return Expr("xor", self, other)

    def __invert__(self) -> "Expr":
        return Expr("not", self)


Operand: TypeAlias = Expr | float


def as_expr(operand: Operand) -> Expr:
    return operand if isinstance(operand, Expr) else Expr("constant", number=operand)


def inputs(count: int) -> tuple[Expr, ...]:
    return tuple(Expr("input", number=position) for position in range(count))


def _function(operation: str) -> Callable[[Operand], Expr]:
    return lambda argument: Expr(operation, argument)


sqrt = _function("sqrt")
exp = _function("exp")
log = _function("log")
tanh = _function("tanh")


def equal(left: Operand, right: Operand) -> Expr:
    return Expr("equal", left, right)


def not_equal(left: Operand, right: Operand) -> Expr:
    return Expr("not_equal", left, right)


def is_nan(x: Expr) -> Expr:
    return not_equal(x, x)


def where(condition: Expr, chosen: Operand, otherwise: Operand) -> Expr:
    return Expr("where", condition, chosen, otherwise)


def in_order(outputs: Iterable[Expr]) -> list[Expr]:
    """Each distinct subexpression once, after its arguments."""
    ordered: dict[str, Expr] = {}

    def visit(node: Expr) -> None:
        if node.text not in ordered:
            for argument in node.arguments:
                visit(argument)
            ordered[node.text] = node

    for output in outputs:
        visit(output)
    return list(ordered.values())

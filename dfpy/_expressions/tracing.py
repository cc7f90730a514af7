"""Turns a user's Python function into an expression, and checks that it is one of numbers."""

import itertools
from collections.abc import Callable, Sequence
from typing import Final

from dfpy._errors import OperandError
from dfpy._expressions.nodes import (
    LOGIC,
    PREDICATES,
    Expr,
    Operand,
    as_expr,
    rewrite,
    with_arguments,
)

_MOST_NUMBERS: Final = 48  # a kernel takes only so many operands; further numbers are built in
_serials: Final = itertools.count()


def trace(
    operation: str, functions: Sequence[Callable[..., Operand]], arity: int
) -> tuple[list[Expr], list[float]]:
    """Each function's expression, and the numbers that became its inputs from `arity` on.

    So a function whose numbers change from call to call keeps its kernel.
    """
    # New variables for each call, so that one left over from another cannot pass for ours.
    variables = [Expr("variable", number=next(_serials)) for _ in range(arity)]
    positions = {variable.text: position for position, variable in enumerate(variables)}
    numbers: list[float] = []

    def to_input(node: Expr, arguments: list[Expr]) -> Expr:
        if node.text in positions:
            return Expr("input", number=positions[node.text])
        if node.operation == "constant" and len(numbers) < _MOST_NUMBERS:
            numbers.append(float(node.number))
            return Expr("input", number=arity + len(numbers) - 1)
        if node.operation == "variable":
            raise OperandError("An expression from another call was kept. Use only the arguments.")
        _check_kinds(node)
        return with_arguments(node, arguments)

    try:
        outputs = [as_expr(function(*variables)) for function in functions]
        for output in outputs:
            _check_kind(output, is_condition=False)
        return rewrite(outputs, to_input), numbers
    except (TypeError, AttributeError) as error:
        raise OperandError(f"{operation}: {_explained(error, arity)}") from error


def _explained(error: Exception, arity: int) -> str:
    if isinstance(error, OperandError) and "got Expr" not in str(error):
        return str(error)
    return (
        f"the function must take {arity} scalar expression(s), and combine them with numbers, "
        "operators and the functions of df.scalar. A tensor must come in as an operand, as in "
        f"df.binary_map(x, w, f). It raised: {error}"
    )


def _check_kinds(node: Expr) -> None:
    for position, argument in enumerate(node.arguments):
        chooses = node.operation == "where" and position == 0
        _check_kind(argument, is_condition=chooses or node.operation in LOGIC)


def _check_kind(node: Expr, is_condition: bool) -> None:
    if is_condition and node.operation not in PREDICATES:
        raise OperandError("A number was used as a condition. Compare it, as in x != 0.")
    if not is_condition and node.operation in PREDICATES:
        raise OperandError("A condition was used as a number. Write df.scalar.where(x > 0, 1, 0).")

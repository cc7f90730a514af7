"""Functions that only compare and choose. They serve for integers too."""

from dfpy._expressions.functions.registry import FUNCTIONS, Function, function, operator
from dfpy._expressions.machine import Format
from dfpy._expressions.nodes import Expr, as_expr, is_nan, where


def _to_winner(g: Expr, first_loses: Expr, second_loses: Expr) -> tuple[Expr, Expr]:
    """A tie shares the gradient evenly."""
    return (
        where(first_loses, 0, where(second_loses, g, 0.5 * g)),
        where(second_loses, 0, where(first_loses, g, 0.5 * g)),
    )


FUNCTIONS["minimum"] = Function(
    lambda form, a, b: where((a < b) | is_nan(a), a, b),
    lambda g, y, a, b: _to_winner(g, a > b, b > a),
    onnx=operator("Min"),
)
FUNCTIONS["maximum"] = Function(
    lambda form, a, b: where((a > b) | is_nan(a), a, b),
    lambda g, y, a, b: _to_winner(g, a < b, b < a),
    onnx=operator("Max"),
)


@function(lambda g, y, x: as_expr(0), onnx=operator("Sign"))
def sign(form: Format, x: Expr) -> Expr:
    return where(x > 0, 1, where(x < 0, -1, abs(x)))

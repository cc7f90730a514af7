"""The pointwise operations. Each is one expression; its kernels for every device are made from it.

A derivative is written out only where the symbolic one would lose precision, keep more memory
alive, or break a tie in another way.
"""

from dfpy._expressions.derivatives import bell, minus_magnitude
from dfpy._expressions.nodes import Expr, equal, exp, is_nan, log, not_equal, sqrt, tanh, where
from dfpy._ops.elementwise import nary, unary


def _sigmoid(x: Expr) -> Expr:
    small = exp(minus_magnitude(x))
    return where(x < 0, small, 1) / (1 + small)


def _to_winner(g: Expr, first_loses: Expr, second_loses: Expr) -> tuple[Expr, Expr]:
    """A tie shares the gradient evenly."""
    return (
        where(first_loses, 0, where(second_loses, g, 0.5 * g)),
        where(second_loses, 0, where(first_loses, g, 0.5 * g)),
    )


ADD = nary("add", lambda a, b: a + b)
SUB = nary("sub", lambda a, b: a - b)
MUL = nary("mul", lambda a, b: a * b)
DIV = nary("div", lambda a, b: a / b)
POW = nary("pow", lambda a, b: a**b)
MINIMUM = nary(
    "minimum",
    lambda a, b: where((a < b) | is_nan(a), a, b),
    lambda g, y, a, b: _to_winner(g, a > b, b > a),
)
MAXIMUM = nary(
    "maximum",
    lambda a, b: where((a > b) | is_nan(a), a, b),
    lambda g, y, a, b: _to_winner(g, a < b, b < a),
)
WHERE = nary("where", lambda x, mask, other: where(mask, x, other))

NEGATIVE = unary("negative", lambda x: -x)
ABS = unary("abs", abs)
SQUARE = unary("square", lambda x: x * x, lambda g, y, x: 2 * (g * x))
SQRT = unary("sqrt", sqrt, lambda g, y, x: g / (2 * y))
EXP = unary("exp", exp, lambda g, y, x: g * y)
LOG = unary("log", log)
TANH = unary("tanh", tanh)
SIGMOID = unary("sigmoid", _sigmoid, lambda g, y, x: g * bell(x))
RELU = unary("relu", lambda x: where(x <= 0, 0, x), lambda g, y, x: where(y <= 0, 0, g))

EQ = nary("eq", lambda a, b: equal(a, b))
NE = nary("ne", lambda a, b: not_equal(a, b))
LT = nary("lt", lambda a, b: a < b)
LE = nary("le", lambda a, b: a <= b)
GT = nary("gt", lambda a, b: a > b)
GE = nary("ge", lambda a, b: a >= b)

SQUARED_ERROR = nary(
    "mse", lambda a, b: (a - b) * (a - b), lambda g, y, a, b: (2 * (g * (a - b)), 2 * (g * (b - a)))
)

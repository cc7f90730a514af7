"""Functions for the expressions that `unary_map` and `binary_map` take.

Each has the accuracy and the derivative of the tensor method of the same name.
"""

from dfpy._expressions.nodes import Expr
from dfpy.scalar._functions import (
    atan,
    ceil,
    cos,
    digamma,
    erf,
    exp,
    expm1,
    floor,
    lgamma,
    log,
    log1p,
    log2,
    maximum,
    minimum,
    sigmoid,
    sign,
    sin,
    softplus,
    sqrt,
    tan,
    tanh,
    where,
)

__all__ = [
    "Expr",
    "atan",
    "ceil",
    "cos",
    "digamma",
    "erf",
    "exp",
    "expm1",
    "floor",
    "lgamma",
    "log",
    "log1p",
    "log2",
    "maximum",
    "minimum",
    "sigmoid",
    "sign",
    "sin",
    "softplus",
    "sqrt",
    "tan",
    "tanh",
    "where",
]

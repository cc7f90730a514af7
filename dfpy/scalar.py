"""Functions for the expressions that `unary_map` and `binary_map` take.

Each has the accuracy and the derivative of the tensor method of the same name.
"""

from dfpy._expressions.functions.exponential import exp, expm1
from dfpy._expressions.functions.gamma import digamma, lgamma
from dfpy._expressions.functions.logarithm import log, log1p, log2
from dfpy._expressions.functions.logistic import sigmoid, softplus, tanh
from dfpy._expressions.functions.normal import erf
from dfpy._expressions.functions.trigonometric import atan, cos, sin, tan
from dfpy._expressions.nodes import Expr, ceil, floor, maximum, minimum, sign, sqrt, where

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

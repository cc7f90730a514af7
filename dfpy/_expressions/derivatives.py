"""Symbolic derivatives, in reverse mode."""

import math
from collections.abc import Callable, Sequence
from typing import Final

from dfpy._expressions.nodes import (
    PREDICATES,
    Expr,
    as_expr,
    equal,
    exp,
    in_order,
    log,
    where,
)


def minus_magnitude(x: Expr) -> Expr:
    """-|x|, with a one-sided slope at 0 so that smooth functions built on it stay smooth."""
    return where(x < 0, x, -x)


def bell(x: Expr) -> Expr:
    """The slope of the logistic function. Written as y(1 - y), it would be 0 in one tail."""
    small = exp(minus_magnitude(x))
    return small / (1 + small * (2 + small))


def _pow(g: Expr, y: Expr, base: Expr, exponent: Expr) -> Sequence[Expr]:
    # Below 0.5, exponent - 1 is rounded, and the power may overflow before it is scaled.
    by_quotient = (exponent < 0.5) & (abs(base) > 0) & (abs(base) < math.inf)
    quotient = exponent * y / where(by_quotient, base, 1)
    # The guards replace 0 * inf by its limit.
    power = where(equal(exponent, 0), 0, exponent * base ** (exponent - 1))
    return (
        g * where(by_quotient, quotient, power),
        g * where(equal(y, 0) | (equal(base, 0) & equal(exponent, 0)), 0, y * log(base)),
    )


# From the upstream gradient, the result and the arguments: the gradient of each argument.
_RULES: Final[dict[str, Callable[..., Sequence[Expr | None]]]] = {
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, -g),
    "multiply": lambda g, y, a, b: (g * b, g * a),
    "divide": lambda g, y, a, b: (g / b, -(g * (a / b)) / b),
    "negative": lambda g, y, x: (-g,),
    "abs": lambda g, y, x: (where(x < 0, -g, where(x > 0, g, abs(x))),),
    "sqrt": lambda g, y, x: (g / (2 * y),),
    "exp": lambda g, y, x: (g * y,),
    "log": lambda g, y, x: (g / x,),
    "tanh": lambda g, y, x: (g * (4 * bell(2 * x)),),
    "pow": _pow,
    "where": lambda g, y, mask, a, b: (None, where(mask, g, 0), where(mask, 0, g)),
}


def pull_back(output: Expr, upstream: Expr, variables: Sequence[Expr]) -> list[Expr]:
    """For each variable, `upstream` times the derivative of `output` in it."""
    gradients = {output.text: upstream}
    for node in reversed(in_order([output])):
        if node.text not in gradients or not node.arguments or node.operation in PREDICATES:
            continue
        shares = _RULES[node.operation](gradients[node.text], node, *node.arguments)
        for argument, share in zip(node.arguments, shares, strict=True):
            if share is not None:
                earlier = gradients.get(argument.text)
                gradients[argument.text] = share if earlier is None else earlier + share
    return [gradients.get(variable.text, as_expr(0)) for variable in variables]

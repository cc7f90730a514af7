"""Makes an operation from a user's function of scalar expressions."""

from collections.abc import Callable, Sequence
from typing import Final

from dfpy._expressions.derivatives import pull_back
from dfpy._expressions.nodes import Expr, Operand
from dfpy._expressions.tracing import trace
from dfpy._ops.elementwise import Elementwise

# By what was traced, and not by the Python function, whose closure may have changed.
_KNOWN: Final[dict[tuple[object, ...], Elementwise]] = {}


def traced(
    name: str, function: Callable[..., Operand], slopes: Sequence[Callable[..., Operand] | None]
) -> tuple[Elementwise, list[float]]:
    """The operation, and the numbers that it takes after its tensors.

    `slopes` has the derivative in each tensor, or `None` where that is to be derived.
    """
    given = {position: slope for position, slope in enumerate(slopes) if slope is not None}
    (value, *rest), numbers = trace(name, [function, *given.values()], len(slopes))
    key = (name, *given, value.text, *[slope.text for slope in rest])
    if key not in _KNOWN:

        def rule(g: Expr, y: Expr, *operands: Expr) -> list[Expr]:
            gradients = pull_back(value, g, operands)
            for position, slope in zip(given, rest):
                gradients[position] = g * slope
            return gradients

        _KNOWN[key] = Elementwise(name, value, range(len(slopes) + len(numbers)), rule)
    return _KNOWN[key], numbers

"""Users' own pointwise operations."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from dfpy._core.value import Number
from dfpy._expressions.nodes import Expr
from dfpy._ops.elementwise import from_function
from dfpy._tensor.core import tensor_argument
from dfpy._tensor.functions import T
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import NoneTape, Scalar


def unary_map(
    x: T, /, f: Callable[[Expr], Expr | float], df: Callable[[Expr], Expr | float] | None = None
) -> T:
    """`f` of each element, in one fused pass. Write `f` with operators and `dfpy.scalar`.

    `df` gives the derivative. Without it, the derivative is derived from `f`.
    """
    return cast("T", _map("unary_map", x, (), f, [df]))


def binary_map(
    lhs: T,
    rhs: Tensor[Any, NoneTape, Any] | Scalar,
    /,
    f: Callable[[Expr, Expr], Expr | float],
    dfdx: Callable[[Expr, Expr], Expr | float] | None = None,
    dfdy: Callable[[Expr, Expr], Expr | float] | None = None,
) -> T:
    """`f` of each pair of elements, in one fused pass. Write `f` with operators and `dfpy.scalar`.

    `dfdx` and `dfdy` give the partial derivatives. One that is left out is derived from `f`.
    """
    return cast("T", _map("binary_map", lhs, [rhs], f, [dfdx, dfdy]))


def _map(
    name: str,
    first: object,
    others: Sequence[object],
    function: Callable[..., Expr | float],
    slopes: Sequence[Callable[..., Expr | float] | None],
) -> object:
    x = tensor_argument(name, first)
    op, numbers = from_function(
        name, function, slopes
    )  # first, as the user's code might move the tape
    emit, own = x._own(name), x._floats(name)
    operands = [x._alike(name, other) for other in others]
    settings = [Number(number, own.device) for number in numbers]
    return x._pass_on(name, emit(op, own, *operands, *settings))

"""Pointwise operations, comparisons and matrix products."""

from collections.abc import Sequence

from mypy.types import (
    Type,
    flatten_nested_unions,
)

from dfpy._spec import errors, rules
from dfpy.mypy._call import Call
from dfpy.mypy._hooks import function, method
from dfpy.mypy._tensors import StaticTensor, as_tensor, derives, is_any, tensor_type

FUNCTIONS = "dfpy._tensor.functions"
_FLOATS = ("builtins.float", "numpy.floating")
_FLOATS_ONLY = ("div", "pow", "prelu", "unary_map", "binary_map")
_INTEGERS = ("builtins.int", "numpy.integer", "numpy.bool")


def of_floats(call: Call) -> Type:
    """The rule of every pointwise method that has no other."""
    call.fallback = call.receiver.type
    call.check_floats(call.receiver)
    return call.fallback


@method("__neg__", operation="negative")
@method("abs", "__abs__", "square", "cube", "sign")
def of_numbers(call: Call) -> Type:
    call.fallback = call.receiver.type
    call.check_numbers(call.receiver)
    return call.fallback


@method("clamp")
def clamp(call: Call) -> Type:
    result = of_numbers(call)
    for bound in flatten_nested_unions([*call.types("min"), *call.types("max")]):
        if derives(bound, _FLOATS):  # the signature has checked for anything else
            check_number(call, call.receiver, bound)
    return result


@method("__add__", "__sub__", "__mul__", "__pow__", "minimum", "maximum", "prelu")
@method("__radd__", operation="add")
@method("__rsub__", operation="sub")
@method("__rmul__", operation="mul")
@method("__rpow__", operation="pow")
@method("__truediv__", "__rtruediv__", operation="div")
def binary_method(call: Call) -> Type:
    return _binary(call, call.receiver, call.types(0))


@function(FUNCTIONS, "add", "sub", "mul", "div", "minimum", "maximum")
def binary_function(call: Call) -> Type:
    left, right = call.types(0), call.types(1)
    if left and right and as_tensor(left[0]) is None and not is_any(left[0]):
        left, right = right, left
    return _binary(call, call.require_tensor(left[0]), right) if left else call.fallback


@function("dfpy._tensor.maps", "unary_map")
def unary_map(call: Call) -> Type:
    return _binary(call, call.tensor(0), ())


@function("dfpy._tensor.maps", "binary_map")
def binary_map(call: Call) -> Type:
    return _binary(call, call.tensor(0), call.types(1))


def _binary(call: Call, left: StaticTensor, right: Sequence[Type]) -> Type:
    call.fallback = left.type
    (call.check_floats if call.operation in _FLOATS_ONLY else call.check_numbers)(left)
    for other in right:
        check_alike(call, left, other)
    return left.type


@method("eq", "ne", "lt", "le", "gt", "ge")
def comparison(call: Call) -> Type:
    left = call.receiver
    call.fallback = _mask_like(call, left)
    for other in call.types(0):
        check_alike(call, left, other, borrowed=True)
    return call.fallback


@method("__and__", "__or__", "__xor__", "__invert__")
@method("__rand__", operation="and")
@method("__ror__", operation="or")
@method("__rxor__", operation="xor")
def logical(call: Call) -> Type:
    call.fallback = _mask_like(call, call.receiver)
    call.check_dtype(call.receiver, "Bool")
    return comparison(call)


def _mask_like(call: Call, like: StaticTensor) -> Type:
    mask = call.instance("dfpy._dtypes.Bool")
    return tensor_type(call.api, like.dims, call.no_tape, mask, like.shape)


@method("where")
def where(call: Call) -> Type:
    x = call.receiver
    call.fallback = x.type
    call.check_untaped(x, call.tensor("mask"), "Bool")
    call.check_same_shape(x, call.tensor("mask"))
    for other in call.types("other"):
        check_alike(call, x, other)
    return x.type


@method("__matmul__")
def matmul_method(call: Call) -> Type:
    return _matmul(call, call.receiver, call.tensor(0))


@function(FUNCTIONS, "matmul")
def matmul_function(call: Call) -> Type:
    return _matmul(call, call.tensor(0), call.tensor(1))


def _matmul(call: Call, left: StaticTensor, right: StaticTensor) -> Type:
    rank = None
    if left.dims is not None and right.dims is not None:
        rank = len(left.dims) - (len(right.dims) == 1)
    call.expect_rank(left, rank)
    call.check_floats(left)
    call.check_untaped(left, right)
    if left.dims is None or right.dims is None:
        return call.fallback
    return call.result(left, rules.matmul(left.dims, right.dims))


def check_alike(call: Call, left: StaticTensor, other: Type, *, borrowed: bool = False) -> None:
    """A pointwise operand: a number, or a tensor of the same shape and element type."""
    if as_tensor(other) is None:
        check_number(call, left, other)
        return
    right = call.require_tensor(other)
    if borrowed:
        call.check_same_dtype(left.dtype, right.dtype)
    else:
        call.check_untaped(left, right)
    call.check_same_shape(left, right)


def check_number(call: Call, tensor: StaticTensor, number: Type) -> None:
    for item in flatten_nested_unions([number]):
        if derives(item, _FLOATS):
            if tensor.is_never_float:
                raise errors.not_an_element(call.operation, "a float", tensor.dtype_name)
        elif not derives(item, _INTEGERS):
            call.require_tensor(item, "a tensor or a number")

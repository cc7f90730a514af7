"""Operations along axes."""

from dataclasses import replace

from mypy.subtypes import is_subtype
from mypy.types import NoneType, TupleType, Type, get_proper_type

from dfpy._spec import rules
from dfpy._spec.axes import one_axis, some_axes
from dfpy._spec.sizes import Dims
from dfpy.mypy._call import Call
from dfpy.mypy._hooks import method
from dfpy.mypy._tensors import StaticTensor, is_any


@method("sum", "max", "min")
def of_numbers(call: Call) -> Type:
    call.fallback = _reduced(call, call.receiver)
    call.check_numbers(call.receiver)
    return call.fallback


@method("mean", "logsumexp", "var", "std")
def of_floats(call: Call) -> Type:
    call.fallback = _reduced(call, call.receiver)
    call.check_floats(call.receiver)
    return call.fallback


@method("argmax", "argmin")
def position(call: Call) -> Type:
    dtype = call.instance("dfpy._dtypes.I64")
    return _reduced(call, replace(call.receiver, tape=call.no_tape, dtype=dtype))


@method("any", "all")
def truth(call: Call) -> Type:
    dtype = call.instance("dfpy._dtypes.Bool")
    call.fallback = _reduced(call, replace(call.receiver, tape=call.no_tape, dtype=dtype))
    call.check_dtype(call.receiver, "Bool")
    return call.fallback


@method("softmax", "log_softmax")
def softmax(call: Call) -> Type:
    x, axis = call.receiver, call.size("axis", -1)
    call.fallback = x.type
    call.check_floats(x)
    if x.dims is not None and isinstance(axis, int):
        one_axis(call.operation, x.dims, axis)
    return x.type


def _reduced(call: Call, x: StaticTensor) -> Type:
    keepdims, given = call.literal("keepdims", False), call.types("axis")
    axis_type = get_proper_type(given[0]) if given else NoneType()
    axes: Dims | None = None
    if isinstance(axis_type, NoneType):
        if keepdims is False:
            return call.result(x, ())
        axes = tuple(range(len(x.dims or ())))
    elif isinstance(axis_type, TupleType):
        axes = call.size_tuple("axis")
    elif is_subtype(axis_type, call.instance("builtins.int")) and not is_any(axis_type):
        axes = (call.size("axis"),)

    if x.dims is None or keepdims is None:
        return call.result(x, None)
    if axes is None:
        return call.expect_rank(x, len(x.dims) if keepdims else None)
    call.expect_rank(x, len(x.dims) - (0 if keepdims else len(axes)))
    if not all(isinstance(axis, int) for axis in axes):
        return call.fallback
    chosen = some_axes(call.operation, x.dims, axes)
    if call.operation.endswith(("max", "min")):
        rules.check_not_empty(call.operation, x.dims, chosen)
    return call.result(x, rules.reduce(x.dims, chosen, bool(keepdims)))

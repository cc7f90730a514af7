"""Layers that keep their input's type."""

from mypy.types import Instance, LiteralType, Type

from dfpy._spec.axes import one_axis
from dfpy._spec.layers import prelu_axes
from dfpy.mypy._call import Call
from dfpy.mypy._hooks import function
from dfpy.mypy._internals import class_named
from dfpy.mypy._rules.layers import new_layer
from dfpy.mypy._sizes import DYN, literal_of, size_of_type
from dfpy.mypy._tensors import StaticTensor

_MODULE = "dfpy.nn._activations"
_ALONG_AXIS = f"{_MODULE}._AlongAxis"
_OF_INTEGERS_TOO = (f"{_MODULE}.Abs", f"{_MODULE}.Square")
_PRELU = f"{_MODULE}.PReLU"


def float_input(call: Call) -> StaticTensor:
    """The argument of a layer whose result has that argument's type."""
    x = call.tensor(0)
    call.fallback = x.type
    call.check_floats(x)
    return x


@function(f"{_MODULE}._Activation", "__call__", operation="activation")
@function(f"{_MODULE}._Tunable", "__call__", operation="activation")
@function("dfpy.nn._dropout.Dropout", "__call__", operation="Dropout")
def activation(call: Call) -> Type:
    layer = getattr(call.context, "type", None)
    if isinstance(layer, Instance) and any(map(layer.type.has_base, _OF_INTEGERS_TOO)):
        call.check_numbers(call.tensor(0))
        return call.tensor(0).type
    return float_input(call).type


@function(f"{_MODULE}.Identity", "__call__", operation="Identity")
def identity(call: Call) -> Type:
    return call.tensor(0).type


@function(_MODULE, "Softmax", "LogSoftmax")
def new_softmax(call: Call) -> Type:
    axis = call.size("axis", -1)
    known = LiteralType(axis, call.instance("builtins.int")) if isinstance(axis, int) else DYN
    return Instance(class_named(call.api, f"{_MODULE}.{call.operation}"), [known])


@function(_ALONG_AXIS, "__call__", operation="softmax")
def softmax(call: Call) -> Type:
    x, axis = float_input(call), literal_of(call.layer_arguments(_ALONG_AXIS)[0])
    if x.dims is not None and isinstance(axis, int):
        one_axis(call.operation, x.dims, axis)
    return x.type


@function(_MODULE, "PReLU")
def new_prelu(call: Call) -> Type:
    return new_layer(call, _PRELU, (call.size("num_parameters", 1),), call.dtype())


@function(_PRELU, "__call__", operation="PReLU")
def prelu(call: Call) -> Type:
    x, (count, dtype) = float_input(call), call.layer_arguments(_PRELU)
    call.check_same_dtype(x.dtype, dtype)
    # A count that is not a literal may be 1, which fits any input.
    if x.dims is not None and isinstance(slopes := size_of_type(count), int):
        prelu_axes(x.dims, slopes)
    return x.type

"""The methods and layers that standardise."""

from mypy.plugin import MethodContext
from mypy.types import Type, flatten_nested_unions

from dfpy._spec import rules
from dfpy._spec.axes import some_axes
from dfpy._spec.convolution import check_groups
from dfpy._spec.layers import batch_norm_axis, check_group_norm, check_last_axis
from dfpy._spec.sizes import UNKNOWN, Dim, Dims
from dfpy.mypy._call import Call
from dfpy.mypy._hooks import function, method
from dfpy.mypy._rules.activations import float_input
from dfpy.mypy._rules.layers import new_layer
from dfpy.mypy._sizes import DYN, size_of_type
from dfpy.mypy._tensors import is_any, is_none, short_name


@method("normalize", "rms_normalize")
def normalize(call: Call) -> Type:
    x = call.receiver
    given = _optional(call, "weight", "bias")
    axes = call.size_tuple("axis")
    if axes is None:
        axes = (call.size("axis", -1),)
    if x.dims is not None and all(isinstance(axis, int) for axis in axes):
        known = {name: dims for name, dims in given.items() if dims is not None}
        rules.along_axes(call.operation, x.dims, some_axes(call.operation, x.dims, axes), known)
    return x.type


@method("batch_norm")
def batch_norm(call: Call) -> Type:
    x = call.receiver
    given = _optional(call, "mean", "var", "weight", "bias")
    # A statistic whose type is a union, or unknown, may or may not turn out to be `None`.
    statistics = [flatten_nested_unions(call.types(name)) for name in ("mean", "var")]
    if any(len(types) > 1 or any(map(is_any, types)) for types in statistics):
        given = {"mean": None, "var": None, **given}
    if x.dims is not None:
        shapes = {name: (UNKNOWN,) if dims is None else dims for name, dims in given.items()}
        rules.batch_norm(call.operation, x.dims, shapes)
    return x.type


def _optional(call: Call, *names: str) -> dict[str, Dims | None]:
    """Check the receiver and those of the operands that are not `None`, and give their sizes."""
    call.fallback = call.receiver.type
    call.check_floats(call.receiver)
    found = {}
    for name in names:
        for given in flatten_nested_unions(call.types(name)):
            if not is_none(given):
                operand = call.require_tensor(given)
                call.check_untaped(call.receiver, operand)
                found[name] = operand.dims
    return found


_MODULE = "dfpy.nn._norms"


@function(_MODULE, "LayerNorm", "RMSNorm", "BatchNorm1D", "BatchNorm2D")
def new_norm(call: Call) -> Type:
    is_batch_norm = call.operation.startswith("Batch")
    switches = ("affine", "track_running_stats") if is_batch_norm else ("elementwise_affine",)
    # With no state, a layer takes floats of any type.
    has_state = any(call.literal(switch, True) for switch in switches)
    dtype = call.dtype() if has_state else DYN
    return new_layer(call, f"{_MODULE}.{call.operation}", (call.size(0),), dtype)


@function(_MODULE, "GroupNorm")
def new_group_norm(call: Call) -> Type:
    channels = call.size("num_channels")
    dtype = call.dtype() if call.literal("affine", True) else DYN
    layer = new_layer(call, f"{_MODULE}.GroupNorm", (channels,), dtype)
    check_groups(call.operation, call.size("num_groups"), channels)
    return layer


@function(f"{_MODULE}._LastAxisNorm", "__call__", operation="normalize")
def last_axis_norm(call: Call) -> Type:
    assert isinstance(call.context, MethodContext)
    shape, width = _checked(call)
    if shape is not None:
        check_last_axis(short_name(call.context.type), shape, width)
    return call.fallback


@function(f"{_MODULE}.BatchNorm1D", "__call__", operation="BatchNorm1D")
@function(f"{_MODULE}.BatchNorm2D", "__call__", operation="BatchNorm2D")
def batch_norm_layer(call: Call) -> Type:
    shape, channels = _checked(call)
    if shape is not None:
        batch_norm_axis(call.operation, shape, channels)
    return call.fallback


@function(f"{_MODULE}.GroupNorm", "__call__", operation="GroupNorm")
def group_norm(call: Call) -> Type:
    shape, channels = _checked(call)
    if shape is not None:
        check_group_norm(shape, channels)
    return call.fallback


def _checked(call: Call) -> tuple[Dims | None, Dim]:
    """The input's sizes and the layer's width, once their element types agree."""
    x, (width, dtype) = float_input(call), call.layer_arguments(f"{_MODULE}._Norm")
    call.check_same_dtype(x.dtype, dtype)
    return x.dims, size_of_type(width)

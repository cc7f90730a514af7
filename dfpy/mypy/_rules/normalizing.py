"""Methods that standardise."""

from mypy.types import Type, flatten_nested_unions

from dfpy._spec import rules
from dfpy._spec.axes import some_axes
from dfpy._spec.sizes import UNKNOWN, Dims
from dfpy.mypy._call import Call
from dfpy.mypy._hooks import method
from dfpy.mypy._tensors import is_any, is_none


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

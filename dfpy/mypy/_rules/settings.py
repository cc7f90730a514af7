"""The settings of windows, read from arguments and kept in the types of layers."""

from collections.abc import Sequence

from mypy.types import (
    LiteralType,
    TupleType,
    Type,
    get_proper_type,
)

from dfpy._spec.sizes import Dim, Dims
from dfpy.mypy._call import Call
from dfpy.mypy._sizes import DYN, literal_of, size_of_type, type_of_size
from dfpy.mypy._tensors import StaticTensor, is_none

Setting = Dim | Dims | str  # a kernel size, stride, padding or dilation


def window_setting(call: Call, parameter: str, default: Setting) -> Setting:
    given = call.types(parameter)
    if not given or is_none(given[0]):
        return default
    word = call.literal(parameter)
    return word if isinstance(word, str) else call.size_tuple(parameter) or call.size(parameter)


def setting_type(call: Call, setting: Setting) -> Type:
    if isinstance(setting, str):
        return LiteralType(setting, call.instance("builtins.str"))
    if isinstance(setting, tuple):
        sizes = [type_of_size(call.api, size) for size in setting]
        return TupleType(sizes, call.api.named_generic_type("builtins.tuple", [DYN]))
    return type_of_size(call.api, setting)


def settings_of(arguments: Sequence[Type]) -> list[Setting]:
    def read(given: Type) -> Setting:
        proper, word = get_proper_type(given), literal_of(given)
        if isinstance(proper, TupleType):
            return tuple(map(size_of_type, proper.items))
        return word if isinstance(word, str) else size_of_type(given)

    return list(map(read, arguments))


def float_images(call: Call, x: StaticTensor, dropped_axes: int = 0) -> StaticTensor:
    call.expect_rank(x, None if x.rank is None else x.rank - dropped_axes)
    call.check_floats(x)
    return x

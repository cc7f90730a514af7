"""Convolution and pooling, as methods and as layers."""

from collections.abc import Sequence

from mypy.types import (
    LiteralType,
    NoneType,
    TupleType,
    Type,
    flatten_nested_unions,
    get_proper_type,
)

from dfpy._shapes import views, windows
from dfpy._shapes.sizes import UNKNOWN, Dim, Dims
from dfpy.mypy._call import Call
from dfpy.mypy._hooks import function, method
from dfpy.mypy._rules.layers import new_layer
from dfpy.mypy._sizes import DYN, literal_of, size_of_type, type_of_size
from dfpy.mypy._tensors import StaticTensor

IMAGES = "dfpy.nn._images"
CONV2D, MAX_POOL2D = f"{IMAGES}.Conv2D", f"{IMAGES}.MaxPool2D"

Setting = Dim | Dims | str  # a kernel size, stride, padding or dilation


def _setting(call: Call, parameter: str, default: Setting) -> Setting:
    given = call.types(parameter)
    if not given or isinstance(get_proper_type(given[0]), NoneType):
        return default
    word = call.literal(parameter)
    return word if isinstance(word, str) else call.size_tuple(parameter) or call.size(parameter)


def _as_type(call: Call, setting: Setting) -> Type:
    if isinstance(setting, str):
        return LiteralType(setting, call.instance("builtins.str"))
    if isinstance(setting, tuple):
        sizes = [type_of_size(call.api, size) for size in setting]
        return TupleType(sizes, call.api.named_generic_type("builtins.tuple", [DYN]))
    return type_of_size(call.api, setting)


def _from_types(arguments: Sequence[Type]) -> list[Setting]:
    def read(given: Type) -> Setting:
        proper, word = get_proper_type(given), literal_of(given)
        if isinstance(proper, TupleType):
            return tuple(map(size_of_type, proper.items))
        return word if isinstance(word, str) else size_of_type(given)

    return list(map(read, arguments))


def _convolution_settings(call: Call) -> list[Setting]:
    return [
        _setting(call, "stride", 1),
        _setting(call, "padding", 0),
        _setting(call, "dilation", 1),
    ]


def _pooling_settings(call: Call) -> list[Setting]:
    kernel = _setting(call, "kernel_size", UNKNOWN)
    return [kernel, _setting(call, "stride", kernel), _setting(call, "padding", 0)]


def _images(call: Call, x: StaticTensor) -> StaticTensor:
    call.expect_rank(x, x.rank)
    call.check_floats(x)
    return x


@method("conv2d")
def conv2d(call: Call) -> Type:
    x, weight, groups = _images(call, call.receiver), call.tensor("weight"), call.size("groups", 1)
    biases = [
        t
        for t in flatten_nested_unions(call.types("bias"))
        if not isinstance(get_proper_type(t), NoneType)
    ]
    bias = call.require_tensor(biases[0]) if biases else None
    for operand in filter(None, (weight, bias)):
        call.check_untaped(x, operand)
    filters = (UNKNOWN,) * 4 if weight.dims is None else weight.dims
    windows.convolution_weight(filters, bias.dims if bias else None, groups)
    window = windows.read_window("conv2d", filters[2:], *_convolution_settings(call))
    if x.dims is None:
        return call.fallback
    return call.result(
        x, windows.convolution("conv2d", x.dims, filters[1] * groups, filters[0], window)
    )


@function(IMAGES, "Conv2D")
def new_convolution(call: Call) -> Type:
    channels = call.size("in_channels"), call.size("out_channels")
    settings = [_setting(call, "kernel_size", UNKNOWN), *_convolution_settings(call)]
    new_layer(call, CONV2D, (UNKNOWN,) * 2, *[DYN] * len(settings), call.dtype())
    windows.read_window(call.operation, *settings)
    windows.check_groups(call.operation, call.size("groups", 1), *channels)
    return new_layer(call, CONV2D, channels, *(_as_type(call, s) for s in settings), call.dtype())


@function(CONV2D, "__call__", operation="Conv2D")
def convolution_layer(call: Call) -> Type:
    x = _images(call, call.tensor("x"))
    takes, gives, *settings, dtype = call.layer_arguments(CONV2D)
    call.check_same_dtype(x.dtype, dtype)
    if x.dims is None:
        return call.fallback
    channels = size_of_type(takes), size_of_type(gives)
    name = f"Conv2D{channels}"
    window = windows.read_window(name, *_from_types(settings))
    return call.result(x, windows.convolution(name, x.dims, *channels, window))


@method("max_pool2d")
def max_pool2d(call: Call) -> Type:
    return _pooled(call, call.receiver, _pooling_settings(call))


@function(IMAGES, "MaxPool2D")
def new_pool(call: Call) -> Type:
    settings = _pooling_settings(call)
    new_layer(call, MAX_POOL2D, (), *[DYN] * len(settings))
    windows.read_window(call.operation, *settings)
    return new_layer(call, MAX_POOL2D, (), *(_as_type(call, setting) for setting in settings))


@function(MAX_POOL2D, "__call__", operation="MaxPool2D")
def pool_layer(call: Call) -> Type:
    return _pooled(call, call.tensor("x"), _from_types(call.layer_arguments(MAX_POOL2D)))


def _pooled(call: Call, x: StaticTensor, settings: Sequence[Setting]) -> Type:
    _images(call, x)
    window = windows.read_window(call.operation, *settings)
    if x.dims is None:
        return call.fallback
    return call.result(x, windows.pooling(call.operation, x.dims, window))


@function(f"{IMAGES}.Flatten", "__call__", operation="Flatten")
def flatten_layer(call: Call) -> Type:
    x = call.tensor("x")
    call.expect_rank(x, 2)
    return call.fallback if x.dims is None else call.result(x, views.flatten(x.dims, 1, -1))

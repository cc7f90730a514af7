"""Pooling and upsampling, as methods and as layers."""

from collections.abc import Sequence
from dataclasses import replace

from mypy.nodes import FloatExpr
from mypy.plugin import MethodContext
from mypy.types import Instance, NoneType, Type

from dfpy._spec import views, windows
from dfpy._spec.resampling import Upsampling, read_upsampling
from dfpy._spec.sizes import UNKNOWN
from dfpy.mypy._call import Call
from dfpy.mypy._hooks import function, method
from dfpy.mypy._rules.layers import new_layer
from dfpy.mypy._rules.settings import (
    Setting,
    float_images,
    setting_type,
    settings_of,
    window_setting,
)
from dfpy.mypy._sizes import DYN
from dfpy.mypy._tensors import StaticTensor, is_none

IMAGES = "dfpy.nn._images"
UPSAMPLE = f"{IMAGES}.Upsample"
POOLS = ("AvgPool2D", "MaxPool2D", "MinPool2D")


def _pooling_settings(call: Call) -> list[Setting]:
    kernel = window_setting(call, "kernel_size", UNKNOWN)
    return [kernel, window_setting(call, "stride", kernel), window_setting(call, "padding", 0)]


def _name_after_layer(call: Call) -> None:
    """The pools inherit one `__call__`, and a message should name the one that was used."""
    if isinstance(call.context, MethodContext) and isinstance(call.context.type, Instance):
        call.operation = call.context.type.type.name


def _read_window(call: Call, settings: Sequence[Setting]) -> windows.Window:
    kernel, stride, padding = settings
    return windows.read_window(call.operation, kernel, stride, padding)


@method("avg_pool2d", "max_pool2d", "min_pool2d")
def pool(call: Call) -> Type:
    return _pooled(call, float_images(call, call.receiver), _pooling_settings(call))


@method("max_pool2d_indices")
def pool_indices(call: Call) -> Type:
    indices = replace(call.receiver, tape=call.no_tape, dtype=call.instance("dfpy._dtypes.I64"))
    call.expect_rank(indices, indices.rank)
    call.check_floats(call.receiver)
    return _pooled(call, indices, _pooling_settings(call))


@function(IMAGES, *POOLS)
def new_pool(call: Call) -> Type:
    layer, settings = f"{IMAGES}.{call.operation}", _pooling_settings(call)
    new_layer(call, layer, (), *[DYN] * len(settings))
    _read_window(call, settings)
    return new_layer(call, layer, (), *(setting_type(call, setting) for setting in settings))


@function(f"{IMAGES}._Pool2D", "__call__", operation="pooling")
def pool_layer(call: Call) -> Type:
    _name_after_layer(call)
    settings = settings_of(call.layer_arguments(f"{IMAGES}._Pool2D"))
    return _pooled(call, float_images(call, call.tensor(0)), settings)


def _pooled(call: Call, like: StaticTensor, settings: Sequence[Setting]) -> Type:
    window = _read_window(call, settings)
    if like.dims is None:
        return call.fallback
    return call.result(like, windows.pooling(call.operation, like.dims, window))


@method("global_avg_pool2d", "global_max_pool2d", "global_min_pool2d")
def global_pool(call: Call) -> Type:
    return _globally_pooled(call, call.receiver)


@function(f"{IMAGES}._GlobalPool2D", "__call__", operation="global pooling")
def global_pool_layer(call: Call) -> Type:
    _name_after_layer(call)
    return _globally_pooled(call, call.tensor(0))


def _globally_pooled(call: Call, x: StaticTensor) -> Type:
    float_images(call, x, dropped_axes=2)
    if x.dims is None:
        return call.fallback
    return call.result(x, windows.global_pooling(call.operation, x.dims))


def _upsampling(call: Call) -> tuple[list[Setting | None], Upsampling]:
    """The size and the scale factor as a type can hold them, and all the settings, checked."""
    size, factor = (
        None if all(map(is_none, call.types(name))) else window_setting(call, name, UNKNOWN)
        for name in ("size", "scale_factor")
    )
    written = call.expression("scale_factor")
    exact = written.value if isinstance(written, FloatExpr) else factor
    if isinstance(exact, float) and exact.is_integer():
        factor = int(exact)
    interpolation, aligns = (
        call.literal("interpolation", "nearest") or UNKNOWN,
        call.literal("align_corners"),
    )
    return [size, factor], _read_upsampling(call, size, exact, interpolation, aligns)


def _read_upsampling(
    call: Call,
    size: object,
    factor: object,
    interpolation: object = UNKNOWN,
    aligns: object = False,
) -> Upsampling:
    if size is not None and factor is not None and UNKNOWN in (size, factor):
        size, factor = UNKNOWN, None  # either may turn out to be None
    return read_upsampling(call.operation, size, factor, interpolation, aligns)


@method("upsample")
def upsample(call: Call) -> Type:
    x = float_images(call, call.receiver)
    return _upsampled(call, x, _upsampling(call)[1])


@function(IMAGES, "Upsample")
def new_upsample(call: Call) -> Type:
    new_layer(call, UPSAMPLE, (), DYN, DYN)
    types = [NoneType() if s is None else setting_type(call, s) for s in _upsampling(call)[0]]
    return new_layer(call, UPSAMPLE, (), *types)


@function(UPSAMPLE, "__call__", operation="Upsample")
def upsample_layer(call: Call) -> Type:
    x, types = float_images(call, call.tensor(0)), call.layer_arguments(UPSAMPLE)
    size, factor = (None if is_none(t) else s for t, s in zip(types, settings_of(types)))
    return _upsampled(call, x, _read_upsampling(call, size, factor))


def _upsampled(call: Call, x: StaticTensor, upsampling: Upsampling) -> Type:
    if x.dims is None:
        return call.fallback
    return call.result(x, upsampling.shape(call.operation, x.dims))


@function(f"{IMAGES}.Flatten", "__call__", operation="Flatten")
def flatten_layer(call: Call) -> Type:
    x = call.tensor(0)
    call.expect_rank(x, 2)
    return call.fallback if x.dims is None else call.result(x, views.flatten(x.dims, 1, -1))

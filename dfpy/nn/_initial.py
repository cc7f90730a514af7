"""The first values of layers' parameters."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Final, TypeAlias

from dfpy._backends import resolve
from dfpy._core.device import Device, Shape
from dfpy._core.dispatch import current_interpreter
from dfpy._core.primitive import Layout, as_constant
from dfpy._dtypes import FLOATS, DType, to_numpy
from dfpy._errors import DTypeError, ShapeError
from dfpy._ops.random import Distribution
from dfpy._ops.reductions import broadcast_to
from dfpy._ops.views import full
from dfpy._spec.axes import check_sizes, read_sizes
from dfpy._tensor.functions import zeros_like
from dfpy._tensor.random import draw_key, drawn, generator
from dfpy._tensor.ranks import Tensor1D
from dfpy._tensor.state import lazy_parameter, parameter
from dfpy._tensor.types import Seed

# From a parameter or buffer, a first value for it.
Start: TypeAlias = Callable[[Any], Any]
# For a layer's reset. State that the layer was made without is `None`.
Starts: TypeAlias = Iterable[tuple[object, Start]]

_LAZY_FROM: Final = 1 << 16  # elements


def check_float_type(layer: str, dtype: type[DType]) -> None:
    if to_numpy(layer, dtype) not in FLOATS:
        raise DTypeError(
            f"{layer}: weights cannot be {dtype.__name__}. Use a float type, such as df.F32."
        )


def uniform_parameters(
    layer: str, inputs: float, rng: Seed | None, dtype: type[DType], device: str | Device
) -> Callable[..., Any]:
    """Makes parameters of given sizes, uniform within ±1/sqrt(inputs), as PyTorch does."""
    check_float_type(layer, dtype)
    source = generator(layer, rng)
    return lambda *sizes: drawn_parameter(
        layer, sizes, source, dtype, device, "uniform", partial(_spread, inputs)
    )


def drawn_parameter(
    layer: str,
    sizes: Shape,
    rng: Seed | None,
    dtype: type[DType],
    device: str | Device,
    distribution: Distribution,
    finish: Start,
) -> Any:
    """`finish` of random numbers. A large one takes its key now, and the rest when it is read."""
    backend, storage = resolve(layer, device), to_numpy(layer, dtype)
    key = draw_key(layer, rng, backend)

    def draw() -> Any:
        return finish(drawn(distribution, Layout(sizes, storage), key))

    if math.prod(sizes) < _LAZY_FROM or current_interpreter() is not None:
        return parameter(draw())
    like = broadcast_to(as_constant, full(backend, (), 0, storage), sizes)
    return lazy_parameter(like, lambda: draw()._value)


def uniform(inputs: float) -> Start:
    return lambda like: _uniform(inputs, like.shape, None, like.dtype, like.device)


def filled(value: float) -> Start:
    return lambda like: zeros_like(like) + value


def by_fan_in(weight: Any, bias: object) -> Starts:
    """Of a layer whose weight has a row of inputs for each output."""
    start = uniform(math.prod(weight.shape[1:]))
    return [(weight, start), (bias, start)]


def _uniform(
    inputs: float, sizes: Shape, rng: Seed | None, dtype: type[DType], device: str | Device
) -> Any:
    numbers = Tensor1D.rand(math.prod(sizes), rng=rng, dtype=dtype, device=device)
    return _spread(inputs, numbers).reshape(*sizes)


def _spread(inputs: float, numbers: Any) -> Any:
    bound = 1 / math.sqrt(inputs or 1)
    return numbers * (2 * bound) - bound


def read_width(layer: str, width: object, dtype: type[DType]) -> int:
    """The size of a layer whose state is vectors of `dtype`."""
    check_float_type(layer, dtype)
    if isinstance(width, tuple | list):
        raise ShapeError(f"{layer}: got the sizes {width}. Pass one int, and flatten those axes.")
    sizes = read_sizes(layer, (width,))
    check_sizes(layer, sizes)
    return sizes[0]


def filled_parameter(width: int, value: float, dtype: type[DType], device: str | Device) -> Any:
    return parameter(Tensor1D.full(width, value=value, dtype=dtype, device=device))

"""Functions that make tensors: grids, identities, permutations, and the like of another."""

import math
from typing import Any, Literal, cast

from dfpy._backends import resolve
from dfpy._core.device import Device, Shape
from dfpy._core.primitive import Layout, as_constant, off_tape
from dfpy._core.value import Number
from dfpy._dtypes import F32, FLOATS, I64, WIDE, to_numpy
from dfpy._errors import ArgumentError
from dfpy._ops import arranging
from dfpy._ops.picking import Overwrite
from dfpy._ops.random import Distribution, Random
from dfpy._ops.reductions import broadcast_along
from dfpy._ops.sorting import argsort
from dfpy._ops.views import Arange, full
from dfpy._spec import arranging as rules
from dfpy._spec import errors
from dfpy._spec.axes import check_sizes, read_sizes, whole_number
from dfpy._spec.formulas import larger
from dfpy._tensor.core import as_element, fresh, tensor_argument, wrap
from dfpy._tensor.gradients import HasRef, Untaped
from dfpy._tensor.random import draw_key, drawn
from dfpy._tensor.ranks import Tensor1D, Tensor2D
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import Dyn, E, NoneTape, Scalar, Seed


def eye(
    rows: int,
    columns: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: type[E] = F32,  # type: ignore[assignment]
    device: str | Device = "cpu",
) -> Tensor2D[Dyn, Dyn, NoneTape, E]:
    """Ones on diagonal `k` and zeros elsewhere. It is square, unless `columns` says."""
    shape, k = (
        _sizes("eye", rows, rows if columns is None else columns),
        whole_number("eye", "k", k),
    )
    (length,) = cast("Shape", rules.diagonal(shape, k, 0, 1)[0])
    return fresh(arranging.eye(resolve("eye", device), shape, k, length, to_numpy("eye", dtype)))


def linspace(
    start: Scalar,
    stop: Scalar,
    /,
    num: int,
    *,
    endpoint: bool = True,
    dtype: type[E] = F32,  # type: ignore[assignment]
    device: str | Device = "cpu",
) -> Tensor1D[Dyn, NoneTape, E]:
    """`num` evenly spaced floats from `start` to `stop`, which is the last if `endpoint`."""
    name = "linspace"
    storage, backend, (count,) = to_numpy(name, dtype), resolve(name, device), _sizes(name, num)
    if storage not in FLOATS:
        raise errors.needs_floats(name, dtype.__name__)
    first, last = as_element(name, start, WIDE), as_element(name, stop, WIDE)
    if not math.isfinite(last - first):
        raise ArgumentError(f"{name}: cannot space from {start} to {stop}. Use finite numbers.")
    step = Number((last - first) / larger(count - bool(endpoint), 1), backend)
    points = as_constant(Arange(count, storage), Number(first, backend), step)
    if endpoint and count > 1:  # the steps need not add up to it exactly
        points = as_constant(Overwrite((-1,)), points, full(backend, (), last, storage))
    return fresh(points)


def meshgrid(
    *vectors: Tensor[Any, NoneTape, Any], indexing: Literal["xy", "ij"] = "xy"
) -> tuple[Any, ...]:
    """Each vector as a view of the grid that they span. `"xy"` swaps the first two axes."""
    given = [tensor_argument("meshgrid", each) for each in vectors]
    values = [given[0]._untaped("meshgrid", each, each.dtype) for each in given]
    shape, axes = rules.meshgrid([value.data.shape for value in values], indexing)
    others = [tuple([each for each in sorted(axes) if each != axis]) for axis in axes]
    grids = [broadcast_along(off_tape, x, cast("Shape", shape), n) for x, n in zip(values, others)]
    return tuple(map(wrap, grids))


def randperm(
    n: int, /, *, rng: Seed | None = None, device: str | Device = "cpu"
) -> Tensor1D[Dyn, NoneTape, I64]:
    """The numbers from 0 to `n - 1` in random order. `x[df.randperm(len(x))]` shuffles rows."""
    shape, backend = _sizes("randperm", n), resolve("randperm", device)
    keys = as_constant(Random("uniform", Layout(shape, WIDE)), draw_key("randperm", rng, backend))
    return fresh(argsort(keys, 0))


def full_like(tensor: HasRef[Untaped], /, fill_value: Scalar) -> Untaped:
    """An untaped tensor of one number, like `tensor`, which is only borrowed."""
    like = tensor_argument("full_like", tensor)._value
    number = as_element("full_like", fill_value, like.data.dtype)
    return cast("Untaped", fresh(full(like.device, like.data.shape, number, like.data.dtype)))


def randn_like(tensor: HasRef[Untaped], /, *, rng: Seed | None = None) -> Untaped:
    """Untaped standard normal numbers, like `tensor`, which is only borrowed."""
    return cast("Untaped", _drawn_like("randn_like", "normal", tensor, rng))


def rand_like(tensor: HasRef[Untaped], /, *, rng: Seed | None = None) -> Untaped:
    """Untaped numbers, uniform on [0, 1), like `tensor`, which is only borrowed."""
    return cast("Untaped", _drawn_like("rand_like", "uniform", tensor, rng))


def _drawn_like(name: str, distribution: Distribution, tensor: object, rng: Seed | None) -> Any:
    like = tensor_argument(name, tensor)._floats(name)
    layout = Layout(like.data.shape, like.data.dtype)
    return drawn(distribution, layout, draw_key(name, rng, like.device))


def _sizes(operation: str, *sizes: object) -> Shape:
    check_sizes(operation, shape := read_sizes(operation, sizes))
    return shape

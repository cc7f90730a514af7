"""Views and other linear maps, with their adjoints. Each needs at most its operand's shape."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Final, final

from dfpy._autodiff.builder import Builder, Wire
from dfpy._autodiff.op import Emit, Op, Part
from dfpy._autodiff.value import Value
from dfpy._devices.interface import Array, Backend, Index, Shape, StorageType
from dfpy._dtypes import computing_type
from dfpy._expressions.nodes import where
from dfpy._ops import forms
from dfpy._ops.elementwise import nary, unary


class _Linear(Op):
    """A linear map of one operand, whose gradient is its adjoint."""

    is_view: ClassVar[bool] = True

    @abstractmethod
    def adjoint(self, emit: Emit, upstream: Value) -> Value: ...

    def backward(
        self, emit: Emit, upstream: Value, saved: None, wanted: tuple[bool, ...]
    ) -> Sequence[Value]:
        return (self.adjoint(emit, upstream),)


@final
class Reshape(_Linear):
    def __init__(self, before: Shape, after: Shape, name: str = "reshape") -> None:
        self.before, self.after, self.name = before, after, name

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.reshape(operands[0], self.after)

    def adjoint(self, emit: Emit, upstream: Value) -> Value:
        return reshape(emit, upstream, self.before)

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        return graph.reshape(operands[0], self.after)


@final
class Permute(_Linear):
    name = "permute"

    def __init__(self, axes: tuple[int, ...]) -> None:
        self.axes = axes

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.permute(operands[0], self.axes)

    def adjoint(self, emit: Emit, upstream: Value) -> Value:
        return emit(Permute(tuple(map(self.axes.index, range(len(self.axes))))), upstream)

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        return graph.node("Transpose", *operands, perm=self.axes) if self.axes else operands[0]


@final
class Flip(_Linear):
    name = "flip"

    def __init__(self, rank: int, axes: tuple[int, ...]) -> None:
        self.index = tuple([slice(None, None, -1 if n in axes else 1) for n in range(rank)])

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.index(operands[0], self.index)

    def adjoint(self, emit: Emit, upstream: Value) -> Value:
        return emit(self, upstream)

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        return forms.index(graph, operands[0], self.index)


@final
class Broadcast(_Linear):
    name = "broadcast"

    def __init__(self, before: Shape, after: Shape) -> None:
        self.before, self.after = before, after

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.broadcast(operands[0], self.after)

    def adjoint(self, emit: Emit, upstream: Value) -> Value:
        padded = (1,) * (len(self.after) - len(self.before)) + self.before
        axes = tuple([axis for axis, size in enumerate(self.after) if size != padded[axis]])
        return reshape(emit, emit(Sum(self.after, axes), upstream), self.before)

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        return graph.node("Expand", *operands, self.after)


@final
class Sum(_Linear):
    """No view, but here as the adjoint of broadcasting."""

    name = "sum"
    is_view = False

    def __init__(self, before: Shape, axes: tuple[int, ...]) -> None:
        self.before, self.axes = before, axes

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.reduce("sum", operands[0], self.axes)

    def adjoint(self, emit: Emit, upstream: Value) -> Value:
        return spread(emit, upstream, self.before, self.axes)

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        return forms.reduce(graph, "sum", operands[0], self.axes)


@final
class Roll(_Linear):
    name = "roll"
    is_view = False

    def __init__(self, shift: int, axis: int) -> None:
        self.shift, self.axis = shift, axis

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        x, before = operands[0], (slice(None),) * self.axis
        cut = -self.shift % (x.shape[self.axis] or 1)
        parts = [device.index(x, (*before, part)) for part in (slice(cut, None), slice(cut))]
        return device.concat(parts, self.axis)

    def adjoint(self, emit: Emit, upstream: Value) -> Value:
        return emit(Roll(-self.shift, self.axis), upstream)

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        x, axes = operands[0], [self.axis]
        # The remainder is taken in the graph, as the size may be the batch's.
        shift = -self.shift if abs(self.shift) < forms.END else -self.shift % x.shape[self.axis]
        cut = graph.node("Mod", graph.constant([shift], forms.INDEX), [x.shape[self.axis]])
        tail = graph.node("Slice", x, cut, [forms.END], axes)
        return graph.node("Concat", tail, graph.node("Slice", x, [0], cut, axes), axis=self.axis)


@final
class Triangle(_Linear):
    is_view = False

    def __init__(self, name: str, diagonal: int) -> None:
        self.name, self.diagonal = name, diagonal

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        rows, columns = operands[0].shape[-2:]
        diagonal = min(max(self.diagonal, -rows), columns)
        return device.triangle(operands[0], diagonal, lower=self.name == "tril")

    def adjoint(self, emit: Emit, upstream: Value) -> Value:
        return emit(self, upstream)

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        return forms.triangle(graph, operands[0], self.diagonal, lower=self.name == "tril")


@final
class Slice(Op):
    name = "index"
    is_view = True

    def __init__(self, whole: Shape, index: Index) -> None:
        self.whole, self.index = whole, index

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.index(operands[0], self.index)

    def backward(
        self, emit: Emit, upstream: Value, saved: None, wanted: tuple[bool, ...]
    ) -> Sequence[Part]:
        return (Part(self.whole, self.index, upstream),)

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        return forms.index(graph, operands[0], self.index)


@final
class Cast(_Linear):
    name = "astype"

    def __init__(self, before: StorageType, after: StorageType) -> None:
        self.before, self.after = before, after

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.copy(operands[0], self.after)

    def adjoint(self, emit: Emit, upstream: Value) -> Value:
        return cast(emit, upstream, self.before)

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        return graph.cast(operands[0], self.after)


@final
class Transfer(_Linear):
    name = "to"
    destination: Backend

    def __init__(self, source: Backend, destination: Backend) -> None:
        self.source, self.destination = source, destination

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return self.destination.from_device(device, operands[0], operands[0].dtype)

    def adjoint(self, emit: Emit, upstream: Value) -> Value:
        return emit(Transfer(self.destination, self.source), upstream)

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        return operands[0]


_WITHIN_I64: Final = unary(
    "astype", lambda x: where(x < 2.0**63, where(x > -(2.0**63), x, -(2.0**63)), 0)
)
_IS_TOO_LARGE: Final = unary("astype", lambda x: x >= 2.0**63)
_EITHER: Final = nary("astype", lambda mask, chosen, otherwise: where(mask, chosen, otherwise))


def reshape(emit: Emit, x: Value, shape: Shape, name: str = "reshape") -> Value:
    """A composite passes its own `name`, for the error if `x` may not enter the tape."""
    return x if x.data.shape == shape else emit(Reshape(x.data.shape, shape, name), x)


def cast(emit: Emit, x: Value, dtype: StorageType) -> Value:
    if x.data.dtype == dtype:
        return x
    if (x.data.dtype.kind, dtype.kind) != ("f", "i"):
        return emit(Cast(x.data.dtype, dtype), x)
    # Devices and ONNX leave a cast undefined out of range, so they are given only what fits.
    wide = widened(emit, x)
    fitting = emit(Cast(wide.data.dtype, dtype), emit(_WITHIN_I64, wide))
    largest = Value(x.device.broadcast(x.device.full((), 2**63 - 1, dtype), x.data.shape), x.device)
    return emit(_EITHER, emit(_IS_TOO_LARGE, wide), largest, fitting)


def widened(emit: Emit, x: Value) -> Value:
    """In the type that it is computed in. In F16, terms overflow and 1 / count underflows."""
    return cast(emit, x, computing_type(x.data.dtype))


def swap_axes(emit: Emit, x: Value, first: int, second: int) -> Value:
    axes = list(range(x.data.ndim))
    axes[first], axes[second] = axes[second], axes[first]
    return x if axes == sorted(axes) else emit(Permute(tuple(axes)), x)


def spread(emit: Emit, reduced: Value, shape: Shape, axes: tuple[int, ...]) -> Value:
    """Repeat the result of a reduction along the `axes` of `shape` that it dropped."""
    if axes and axes[-1] >= len(axes):  # leading axes are added by broadcasting itself
        kept = tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
        reduced = reshape(emit, reduced, kept)
    return emit(Broadcast(reduced.data.shape, shape), reduced)

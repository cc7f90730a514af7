"""The interpreter that turns primitives into a graph's steps. It computes no result."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, Final, Never, cast, final

import numpy as np
from numpy.lib.stride_tricks import as_strided

from dfpy._core.device import Array, Backend, Shape
from dfpy._core.dispatch import Interpreter, alias, dispatch, interpreted_by
from dfpy._core.primitive import Layout, Primitive, as_constant
from dfpy._core.value import Abstract, Operand, Value
from dfpy._ir.graph import Buffer, Constant, Graph, RuntimeScalar, Step, View
from dfpy._ops.effects import Effect
from dfpy._ops.elementwise import Elementwise, Map, layout_of
from dfpy._ops.updates import Update
from dfpy._ops.views import Cast, Permute, Reshape, Strided, Transfer
from dfpy._sites import users_position


@final
class Traced(Abstract):
    """Stands for an array in a trace. Whatever would use its numbers is refused."""

    __slots__ = ("dtype", "ndim", "shape", "strides", "tracer", "view")

    def __init__(self, tracer: Tracer, view: View, strides: Shape | None = None) -> None:
        """`strides` are those that NumPy would give, if the view is not contiguous."""
        self.tracer, self.view, self.dtype = tracer, view, view.buffer.dtype
        self.shape, self.ndim = view.shape, len(view.shape)
        self.strides = (
            _numpy_strides(view.shape, self.dtype.itemsize) if strides is None else strides
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def read(self) -> Array:
        return self.tracer.numbers_of(self)

    def refuse(self, *_: object, **__: object) -> Never:
        self.tracer.refuse()

    __getattr__ = __getitem__ = __array__ = __index__ = __float__ = __bool__ = __reduce__ = refuse


@lru_cache(1 << 14)
def _numpy_strides(shape: Shape, item_size: int) -> Shape:
    return tuple([item_size * math.prod(map(int, shape[at + 1 :])) for at in range(len(shape))])


class Tracer(Interpreter):
    def __init__(self, device: Backend) -> None:
        self.graph = Graph(device)
        self.is_open = True

    @abstractmethod
    def refuse(self) -> Never:
        """Say why the numbers of a traced array cannot be had."""

    def numbers_of(self, traced: Traced) -> Array:
        self.refuse()

    def add_input(self, layout: Layout | Array, label: str) -> Any:
        buffer = Buffer(layout.shape, layout.dtype)
        self.graph.inputs.append(buffer)
        self.graph.labels[buffer] = label
        return Traced(self, buffer.whole())

    def argument(self, data: Any) -> Any:
        """What stands in the graph for an operand's array or number."""
        if type(data) is Traced:
            return data.view if data.tracer is self else data.refuse()
        return data if isinstance(data, int | float) else Constant(data)

    def add_step(self, op: Primitive, arrays: Sequence[Any], inferred: Any, device: Backend) -> Any:
        """Gives its results, as `dispatch` would."""
        layouts = inferred if type(inferred) is list else [inferred]
        buffers = [Buffer(*each) for each in layouts]
        self.graph.steps.append(
            Step(op, list(map(self.argument, arrays)), buffers, users_position())
        )
        results = [Value(cast("Any", Traced(self, each.whole())), device) for each in buffers]
        return tuple(results) if type(inferred) is list else results[0]

    def decomposed(self, op: Primitive, operands: Sequence[Operand]) -> Any:
        """The results are new values, even where a decomposition gives an operand back."""
        result = op.decompose(as_constant, *operands)
        return (
            alias(result, None)
            if type(result) is Value
            else tuple([alias(x, None) for x in result])
        )


class CompilingTracer(Tracer):
    """For `jit`: constants are folded at once, and a view becomes an argument's strides."""

    _tokens: Sequence[Traced] = ()  # the latest effect's, if there has been one

    def apply(self, op: Primitive, operands: Sequence[Operand]) -> Any:
        device, arrays = operands[0].device, [each.data for each in operands]
        if isinstance(op, Effect):
            results = self.add_step(op, [*arrays, *self._tokens], op.infer(), device)
            self._tokens = [results[-1].data]
            return results
        if _STAND_INS.isdisjoint(map(type, arrays)):
            return interpreted_by(None, partial(dispatch, op, *operands))
        if isinstance(op, Strided):
            return Value(self._view(op, device, arrays[0]), device)
        if type(op) is Transfer:
            self.refuse()
        if (lower := device.lowerings.get(type(op))) and (results := lower(op, *operands)):
            return results
        if op.is_decomposed_on(device):
            return self.decomposed(op, operands)
        inferred = op.infer(*arrays)
        # All pointwise work takes one form, which can be fused.
        if isinstance(op, Elementwise | Map):
            like = getattr(op, "layout", None) or layout_of(arrays)
            op = Map(op.program, Layout(like.shape, like.dtype))
        elif type(op) is Update and not device.defers_errors and len(set(inferred)) == 1:
            op = Map(op.program, inferred[0])
        return self.add_step(op, arrays, inferred, device)

    def _view(self, op: Strided, device: Backend, base: Any) -> Any:
        view = self.argument(base)
        if 0 in base.shape:
            return device.empty(*op.infer(base))
        found = _strided(op, base)
        if found is None:  # this reshape has to copy
            copy = self.add_step(
                Cast(base.dtype, base.dtype), [base], Layout(base.shape, base.dtype), device
            )
            return self._view(op, device, copy.data)
        shape, strides, offset = found
        if 0 in shape:
            return device.empty(shape, base.dtype)
        steps = tuple([0 if size == 1 else step for size, step in zip(shape, strides)])
        return Traced(self, View(view.buffer, shape, steps, view.offset + offset), strides)


_STAND_INS: Final = frozenset({Traced, RuntimeScalar})
_HOST: Final = Backend("host")


def _strided(op: Strided, base: Traced) -> tuple[Shape, Shape, int] | None:
    """The view's shape, strides and offset. NumPy works them out on an array nobody reads."""
    if type(op) is Permute:
        return op.infer(cast("Any", base)).shape, tuple([base.strides[axis] for axis in op.axes]), 0
    if type(op) is Reshape:
        strides = strides_after_reshape(base.shape, base.strides, base.dtype.itemsize, op.after)
        return None if strides is None else (op.after, strides, 0)
    blank = _blank(base.shape, base.strides, base.dtype.itemsize)
    view = op.compute(_HOST, blank)
    return view.shape, view.strides, _HOST.address(view) - _HOST.address(blank)


@lru_cache(4096)
def strides_after_reshape(old: Shape, strides: Shape, item_size: int, new: Shape) -> Shape | None:
    """`None` if it needs a copy."""
    try:
        return _blank(old, strides, item_size).reshape(new, copy=False).strides
    except ValueError:
        return None


@lru_cache(4096)
def _blank(shape: Shape, strides: Shape, item_size: int) -> Array:
    return as_strided(np.empty(1, f"u{item_size}"), shape, strides, writeable=False)

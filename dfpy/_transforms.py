"""Derivatives of functions, as operations that can themselves be differentiated.

Each gives `f` its argument under a fresh identity, which keeps nested derivatives apart, and then
records the reverse pass on the same tape. Forward mode is the reverse pass of a reverse pass.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

from dfpy._core.anomaly import detect_anomaly
from dfpy._core.backward import backward_pass
from dfpy._core.device import Shape
from dfpy._core.dispatch import alias, current_interpreter
from dfpy._core.primitive import Emit, as_constant
from dfpy._core.provenance import Computed, Node
from dfpy._core.tape import GradientTape
from dfpy._core.value import Value
from dfpy._errors import LostGradientWarning, OperandError
from dfpy._ops import indexing
from dfpy._ops.views import Place, Reshape, accumulate, full, reshape
from dfpy._sites import warn
from dfpy._spec import errors, rules
from dfpy._tensor.core import Core, tensor_argument, wrap
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import NoneTape, OwnedTape

Owned = TypeVar("Owned")
Same = TypeVar("Same")
Owned_co = TypeVar("Owned_co", covariant=True)
Same_co = TypeVar("Same_co", covariant=True)


class _Point(Protocol[Owned_co, Same_co]):
    """A tensor, by its type when it owns a tape and its type as it is."""

    def trace(self) -> Owned_co: ...
    def fork(self) -> Same_co: ...


def grad(
    f: Callable[[Owned], Tensor[tuple[()], OwnedTape, Any]], x: _Point[Owned, Same], /
) -> Same:
    """The gradient of the scalar function `f` at `x`, with `x`'s exact type.

    `f` receives `x` owning a tape. If `x` is taped, its tape moves to the result, and gradient
    reaches everything that `f` used. If not, the result counts as computed off the tape.
    """
    run = _Run("grad", f, x)
    return cast("Same", run.finish(run.gradient(run.last_emit)))


def vjp(
    f: Callable[[Owned], Tensor[Any, OwnedTape, Any]],
    x: _Point[Owned, Same],
    v: Tensor[Any, NoneTape, Any],
    /,
) -> Same:
    """`v` times the Jacobian of `f` at `x`. `v` is like `f`'s result, and the product like `x`."""
    run = _Run("vjp", f, x)
    seed = run.vector(v, run.output)
    return cast("Same", run.finish(run.pull_back(run.last_emit, run.argument, run.output, seed)))


def jvp(
    f: Callable[[Owned], Tensor[Any, OwnedTape, Any]],
    x: _Point[Owned, Any],
    v: Tensor[Any, NoneTape, Any],
    /,
) -> Any:
    """The derivative of `f` at `x` in the direction `v`, which is like `x`.

    The result is like `f`'s, with `x`'s tape. With the plugin, mypy knows its type.
    """
    run = _Run("jvp", f, x)
    seed = run.vector(v, run.argument)
    return run.finish(run.pull_back(run.last_emit, *run.transposed(), seed))


def jacobian(f: Callable[[Owned], Tensor[Any, OwnedTape, Any]], x: _Point[Owned, Any], /) -> Any:
    """Every partial derivative of `f` at `x`: the axes of `f`'s result, and then those of `x`.

    It takes one pass for each element of the smaller of the two.
    """
    run = _Run("jacobian", f, x)
    return run.finish(run.jacobian(run.output))


def hessian(
    f: Callable[[Owned], Tensor[tuple[()], OwnedTape, Any]], x: _Point[Owned, Any], /
) -> Any:
    """Every second derivative of the scalar function `f` at `x`: the axes of `x`, twice."""
    run = _Run("hessian", f, x)
    return run.finish(run.jacobian(run.gradient(run.tape.record)))


class _Run:
    """One call of `f`, recorded on `x`'s tape or, if there is none, on a private one."""

    def __init__(self, name: str, f: Callable[[Any], object], x: object) -> None:
        self.name = name
        self.x = tensor_argument(name, x)
        self.x._own(name)
        point = self.x._floats(name)
        if not callable(f):
            raise OperandError(f"{name}: f is a {type(f).__name__}. Pass a function, and then x.")
        self.tape = self.x._tape or GradientTape(point.node, is_private=True)
        # Nothing will differentiate a private tape again, so its last pass need not be recorded.
        self.last_emit: Emit = as_constant if self.x._tape is None else self.tape.record
        self.tape.admit(name, point.node)
        self._start = len(self.tape.records)
        self.argument = self._renamed(point)
        self.output = self._recorded(f(wrap(self.argument, self.tape)))
        if point.node is not None and (root := point.node.root or point.node).cell:
            self._follow_state(point, root)

    def _follow_state(self, point: Value, state: Node) -> None:
        """`f` may reach a parameter or buffer through its module, and not only as its argument."""
        entered = {
            node for _, _, nodes, _ in self.tape.records[self._start + 1 :] for node in nodes
        }
        roots = {node.root or node for node in entered if node}
        if point.node is state:
            self.argument = point  # which the argument was recorded from
        is_missed = any(state.cell in root.parameters for root in roots)
        if is_missed or (point.node is not state and state in roots):
            warn(
                f"{self.name}: f also uses the parameter that x is or views, in a way that is not "
                "recorded from x, so the result leaves that use out. Pass the parameter itself and "
                "compute on its tape, or pass x.detach() if this is meant.",
                LostGradientWarning,
            )

    def vector(self, v: object, like: Value) -> Value:
        model: Core[Any, Any, Any] = wrap(like, self.x._tape)
        value = model._untaped(self.name, v)
        rules.same(self.name, like.data.shape, value.data.shape)
        self.tape.admit(self.name, value.node)
        return value

    def pull_back(self, emit: Emit, source: Value, result: Value, seed: Value) -> Value:
        found = None
        if interpreter := current_interpreter():
            interpreter.note_backward((), ())
        if source.node is not None and result.node is not None:
            records = self.tape.records[self._start :]
            found = backward_pass(records, result.node, seed, {source.node}, emit, accumulate).get(
                source.node
            )
        return _filled(source, source.data.shape, 0) if found is None else found

    def gradient(self, emit: Emit) -> Value:
        rules.check_one_output(self.name, self.output.data.shape)
        return self.pull_back(emit, self.argument, self.output, _filled(self.output, (), 1))

    def transposed(self) -> tuple[Value, Value]:
        """A stand-in for the cotangent, and the backward pass as a linear function of it."""
        cotangent = self._renamed(_filled(self.output, self.output.data.shape, 1))
        with detect_anomaly(False):  # only the slopes of this pass are used, and not its values
            return cotangent, self.pull_back(
                self.tape.record, self.argument, self.output, cotangent
            )

    def jacobian(self, output: Value) -> Value:
        x, y, emit = self.argument.data, output.data, self.last_emit
        shape = rules.jacobian(self.name, y.shape, x.shape)
        if 0 in shape:
            return _filled(self.argument, shape, 0)
        is_alike = y.dtype == x.dtype and output.device is self.argument.device
        by_columns = is_alike and x.size < y.size
        source, result = self.transposed() if by_columns else (self.argument, output)
        one, sizes = _filled(result, (), 1), result.data.shape
        lines = []
        for position in itertools.product(*map(range, sizes)):
            seed = as_constant(Place(sizes, [position]), one)
            line = self.pull_back(emit, source, result, seed)
            lines.append(reshape(emit, line, (math.prod(line.data.shape),)))
        return reshape(emit, indexing.stack(emit, lines, int(by_columns)), shape)

    def finish(self, result: Value) -> Any:
        if self.x._tape is not None:
            return self.x._pass_on(self.name, self._renamed(result))
        _, used = self.tape.spend()
        return self.x._pass_on(self.name, alias(result, Computed(list(used))))

    def _renamed(self, value: Value) -> Value:
        self.tape.admit(self.name, value.node)
        renamed: Value = self.tape.record(Reshape(value.data.shape, value.data.shape), value)
        return renamed

    def _recorded(self, returned: object) -> Value:
        if not isinstance(returned, Core):
            raise errors.off_argument_tape(self.name, type(returned).__name__)
        returned._own(self.name)
        if returned._tape is not self.tape:
            kind = "an untaped tensor" if returned._tape is None else "a tensor on another tape"
            raise errors.off_argument_tape(self.name, kind)
        self.tape.admit(self.name, returned._value.node)
        return returned._floats(self.name)


def _filled(like: Value, shape: Shape, number: float) -> Value:
    return full(like.device, shape, number, like.data.dtype)

"""The one way in which a primitive is applied, and the interpreters that can take that over."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar, copy_context
from itertools import repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Final, TypeAlias, TypeVar

from dfpy._core.device import Backend, Call
from dfpy._core.provenance import Node
from dfpy._core.value import Operand, Value
from dfpy._errors import JitError

if TYPE_CHECKING:
    from dfpy._core.primitive import Primitive
    from dfpy._core.state import Cell

T = TypeVar("T")
UsersFunction: TypeAlias = Callable[[Sequence[Value]], Sequence[Value | None]]
# Gives plain numbers or arrays, and the writes that advance the state which they came from.
Source: TypeAlias = Callable[[], tuple[Sequence[Any], Sequence[Call]]]


class SharedSource(ABC):
    """A source that a compiled step may call once, in place of several that give the same."""

    @abstractmethod
    def __call__(self) -> tuple[Sequence[Any], Sequence[Call]]: ...

    @abstractmethod
    def joined(self, following: Source) -> Source | None:
        """One with the writes of both, if their numbers are the same. Both have just been run."""


_data_of: Final = attrgetter("data")
_new: Final = object.__new__


def dispatch(op: Primitive, /, *operands: Operand) -> Any:
    """A new value, or a tuple of them, with no provenance yet."""
    interpreter = current_interpreter()
    if interpreter is not None:
        return interpreter.apply(op, operands)
    first = operands[0]
    device = first.device
    kernel = device.kernels[type(op)]
    # A call with no star, and a value made with no `__init__`, are quicker, and every op pays.
    if len(operands) == 1:
        data = kernel(op, device, first.data)
    elif len(operands) == 2:
        data = kernel(op, device, first.data, operands[1].data)
    elif len(operands) == 3:
        data = kernel(op, device, first.data, operands[1].data, operands[2].data)
    else:
        data = kernel(op, device, *map(_data_of, operands))
    if type(data) is tuple:
        return tuple(map(Value, data, repeat(device)))
    if type(data) is Value:  # it is on another device
        return data
    value = _new(Value)
    value.data, value.device, value.node = data, device, None
    return value


class Interpreter(ABC):
    """While current, it is given each primitive and each use of state in its own thread."""

    levels: tuple[Any, ...] = ()  # the calls of `vmap` that it is within, from the outermost
    runs_kernels = True  # or else it writes primitives to a file

    @property
    def tracer(self) -> Interpreter | None:
        """The one that builds a graph: this one, or one around it."""
        return self

    @abstractmethod
    def apply(self, op: Primitive, operands: Sequence[Operand]) -> Any:
        """As `dispatch`."""

    def keeps_whole(self, op: Primitive, operands: Sequence[Operand]) -> bool:
        """Whether a composite is to be applied as one primitive."""
        return False

    def call_out(self, function: UsersFunction, values: Sequence[Value]) -> Sequence[Value | None]:
        """Call a function that may read the values' numbers."""
        return function(values)

    @abstractmethod
    def read(self, cell: Cell[Any]) -> Any: ...

    @abstractmethod
    def write(self, cell: Cell[Any], value: Any) -> None: ...

    @abstractmethod
    def each_call(self, device: Backend, source: Source) -> Sequence[Any]: ...

    @abstractmethod
    def note_backward(self, leaves: Collection[Node], kept: Collection[Node]) -> None: ...

    @abstractmethod
    def note_module(self, module: Any) -> None:
        """An attribute of it is about to be set."""

    def note_new_cell(self) -> None:  # noqa: B027
        pass

    def note_alias(self, value: Value) -> None:  # noqa: B027
        """It is new, and has another value's array."""


_interpreter: Final[ContextVar[Interpreter | None]] = ContextVar("interpreter", default=None)
current_interpreter: Final = _interpreter.get


def current_tracer() -> Interpreter | None:
    interpreter = current_interpreter()
    return interpreter and interpreter.tracer


def is_under_vmap() -> bool:
    interpreter = current_interpreter()
    return interpreter is not None and bool(interpreter.levels)


def call_out(function: UsersFunction, values: Sequence[Value]) -> Sequence[Value | None]:
    interpreter = current_interpreter()
    return function(values) if interpreter is None else interpreter.call_out(function, values)


def interpreted_by(interpreter: Interpreter | None, work: Callable[[], T]) -> T:
    """In a context of its own, so that not even a Ctrl-C can leave the interpreter set."""
    context = copy_context()
    context.run(_interpreter.set, interpreter)
    return context.run(work)


def alias(value: Value, node: Node | None) -> Value:
    """The same numbers with another provenance."""
    result = Value(value.data, value.device, node)
    if interpreter := current_interpreter():
        interpreter.note_alias(result)
    return result


def each_call(device: Backend, source: Source) -> tuple[Sequence[Any], Sequence[Call]]:
    """`source()`, which a compiled step calls again at every replay.

    The numbers must go to `device`'s primitives as they are, with no arithmetic on the way.
    """
    interpreter = current_interpreter()
    return source() if interpreter is None else (interpreter.each_call(device, source), ())


def check_not_traced(operation: str, fix: str = "Call it outside.") -> None:
    if current_tracer() is not None:
        raise JitError(f"{operation}: a jitted function could not repeat this at each call. {fix}")

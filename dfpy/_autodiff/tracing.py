"""What eager code tells `df.jit` while it is being traced. Otherwise none of this does anything."""

from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar, copy_context
from typing import Any, Final, Protocol, TypeAlias, TypeVar

from dfpy._autodiff.nodes import Node
from dfpy._devices.interface import Backend, Call
from dfpy._errors import JitError

T = TypeVar("T")

# Gives plain numbers or arrays, and the writes that advance the state which they came from.
Source: TypeAlias = Callable[[], tuple[Sequence[Any], Sequence[Call]]]


class Tracer(Protocol):
    def each_call(self, device: Backend, source: Source) -> Sequence[Any]: ...
    def note_backward(self, leaves: Collection[Node], kept: Collection[Node]) -> None: ...
    def note_assignment(self, module: Any) -> None: ...


_tracer: Final[ContextVar[Tracer | None]] = ContextVar("tracer", default=None)
current_tracer: Final = _tracer.get


def traced_by(tracer: Tracer | None, work: Callable[[], T]) -> T:
    """In a context of its own, so that not even a Ctrl-C can leave the tracer set."""
    context = copy_context()
    context.run(_tracer.set, tracer)
    return context.run(work)


def each_call(device: Backend, source: Source) -> tuple[Sequence[Any], Sequence[Call]]:
    """`source()`, which a compiled step calls again at every replay.

    The numbers must go to `device`'s primitives as they are, with no arithmetic on the way.
    """
    tracer = current_tracer()
    return source() if tracer is None else (tracer.each_call(device, source), ())


def check_not_traced(operation: str, mend: str = "Call it outside.") -> None:
    if current_tracer() is not None:
        raise JitError(f"{operation}: a jitted function could not repeat this at each call. {mend}")

"""`jit` itself: finds the trace that fits a call, or makes one."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Callable, Hashable
from types import MethodType
from typing import TYPE_CHECKING, Any, Final, TypeVar, cast

from dfpy._autodiff.anomaly import is_watching
from dfpy._autodiff.tracing import current_tracer
from dfpy._autodiff.value import Value
from dfpy._errors import OperandError, RetraceWarning
from dfpy._jit.trees import describe, is_alive
from dfpy._tensor.core import CLASS_OF_RANK, Core
from dfpy.nn._holders import slot_names
from dfpy.nn._module import Module

if TYPE_CHECKING:
    from dfpy._jit.compiled import Compiled

F = TypeVar("F", bound=Callable[..., Any])

MOST_TRACES: Final = 32  # kept for one function; the one unused for longest is dropped
WARNS_AT: Final = 10  # traces, and again at every tenfold count

_PLAIN: Final = frozenset(CLASS_OF_RANK.values())


def jit(f: F, /) -> F:
    """`f` with the same type and results, compiled at its first call and replayed after that.

    `backward` and `opt.update` may be inside. Each call reads parameters, buffers, optimizers and
    generators anew; other Python state is read once. Reading a traced tensor raises `JitError`.
    """
    if not callable(f):
        raise OperandError(f"jit: got {type(f).__name__}. Pass a function, or use @df.jit.")
    # These two stay what they are, so that a copy of a model uses its own parameters.
    if isinstance(f, MethodType) and isinstance(f.__self__, Module):
        return cast("F", MethodType(jit(f.__func__), f.__self__))
    if isinstance(f, Module):
        return cast("F", _twin(f, _jitted_class(type(f))))
    traces = Traces(f)

    def jitted(*args: Any, **kwargs: Any) -> Any:
        compiled, values = traces.find(args, kwargs)
        return f(*args, **kwargs) if compiled is None else compiled(values)

    functools.update_wrapper(jitted, f)
    return cast("F", jitted)


def _twin(module: Module, kind: type) -> Any:
    """A module of class `kind` with the very same attributes."""
    twin: Module = object.__new__(kind)
    object.__setattr__(twin, "__dict__", vars(module))
    for name in slot_names(kind):
        if hasattr(module, name):
            object.__setattr__(twin, name, getattr(module, name))
    return twin


def _jitted_class(kind: type[Module]) -> type[Module]:
    def reduce(module: Module, protocol: object) -> tuple[object, ...]:
        return jit, (_twin(module, kind),)

    members = {"__call__": jit(kind.__call__), "__reduce_ex__": reduce, "__doc__": kind.__doc__}
    return type(kind.__name__, (kind,), members)


class Traces:
    def __init__(self, f: Callable[..., Any]) -> None:
        self._f = f
        self._by_key: dict[Hashable, list[Compiled]] = {}
        self._clock = itertools.count()
        self._count = 0
        self._last_key: Any = None

    def find(self, args: Any, kwargs: Any) -> tuple[Compiled | None, list[Value]]:
        """`None` if the call must run eagerly."""
        if current_tracer() is not None or is_watching():
            return None, []
        operands, others = args, None
        if kwargs or not _PLAIN.issuperset(map(type, args)):
            operands = []
            others = describe((args, kwargs), operands)
        values, nodes, layouts = [], [], []
        for tensor in operands:
            if not isinstance(tensor, Core) or tensor._tape is not None:
                return None, []
            value = tensor._value
            node, past = value.node, None
            nodes.append(node)
            if node is not None:
                root = node.root or node
                if root.cell:  # gradient would have to find its way to the parameter
                    return None, []
                past = root.taint, nodes.index(node)
            values.append(value)
            layouts.append((value.data.shape, value.data.dtype, value.device.name, past))
        key, reason = (others, *layouts), ""
        for compiled in self._by_key.get(key, ()):
            if not (reason := compiled.guards.broken()):
                compiled.last_used = next(self._clock)
                return compiled if compiled.guards.allow(values) else None, values
        compiled = self._trace(key, (args, kwargs), values, reason)
        return compiled if compiled.guards.allow(values) else None, values

    def _trace(self, key: Any, call: Any, values: list[Value], reason: str) -> Compiled:
        from dfpy._jit.compiled import Compiled  # so that importing dfpy does not load a compiler

        compiled = Compiled(self._f, call, values)
        compiled.last_used = next(self._clock)
        entries = [
            (k, each) for k, traces in list(self._by_key.items()) if is_alive(k) for each in traces
        ]
        entries.sort(key=lambda entry: entry[1].last_used, reverse=True)
        by_key: dict[Hashable, list[Compiled]] = {}
        for kept_key, each in [(key, compiled), *entries][:MOST_TRACES]:
            by_key.setdefault(kept_key, []).append(each)
        self._by_key = by_key

        self._count += 1
        if str(self._count).rstrip("0") == "1" and self._count >= WARNS_AT:
            name = getattr(self._f, "__qualname__", type(self._f).__name__)
            warnings.warn(
                f"{name} has been traced {self._count} times, this time because "
                f"{reason or _difference(self._last_key, key)}. A trace costs more than an "
                "eager call. Pad to a few shapes, and pass a changing number as a Tensor0D.",
                RetraceWarning,
                stacklevel=4,
            )
        self._last_key = key
        return compiled


def _difference(before: Any, now: Any) -> str:
    for position, (old, new) in enumerate(zip(before[1:], now[1:])):
        for what, a, b in zip(("shape", "dtype", "device", "past or aliasing"), old, new):
            if a != b:
                change = f" from {a} to {b}" * (what != "past or aliasing")
                return f"the {what} of tensor argument {position} changed{change}"
    old, new = before[0], now[0]
    while type(old) is type(new) is tuple and len(old) == len(new):
        old, new = next(((a, b) for a, b in zip(old, new) if a != b), (None, None))
    if type(old) is tuple or type(new) is tuple or old is new:
        return "the number or kind of its arguments changed"
    return f"an argument that is no tensor changed from {old} to {new}"

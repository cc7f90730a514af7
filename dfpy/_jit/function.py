"""`jit` itself: finds the trace that fits a call, or makes one."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Final, TypeVar, cast

from dfpy._autodiff.anomaly import is_watching
from dfpy._autodiff.tracing import current_tracer
from dfpy._autodiff.value import Value
from dfpy._errors import OperandError, RetraceWarning
from dfpy._jit.trees import describe
from dfpy._tensor.core import CLASS_OF_RANK, Core

if TYPE_CHECKING:
    from dfpy._jit.compiled import Compiled

F = TypeVar("F", bound=Callable[..., Any])

MOST_TRACES: Final = 32  # kept for one function; the one unused for longest is dropped
WARNS_AT: Final = 10  # traces, and again at every tenfold count

_PLAIN: Final = frozenset(CLASS_OF_RANK.values())


def jit(f: F) -> F:
    """`f` with the same type and results, compiled at its first call and replayed after that.

    `backward` and `opt.update` may be inside. Each call reads parameters, buffers, optimizers and
    generators anew; other Python state is read once. Reading a traced tensor raises `JitError`.
    """
    if not callable(f):
        raise OperandError(f"jit: got {type(f).__name__}. Pass a function, or use @df.jit.")
    traces = Traces(f)

    def jitted(*args: Any, **kwargs: Any) -> Any:
        compiled, values = traces.find(args, kwargs)
        return f(*args, **kwargs) if compiled is None else compiled(values)

    if hasattr(f, "__name__"):
        functools.update_wrapper(jitted, f)
        vars(jitted)["_traces"] = traces
        return cast("F", jitted)
    return cast("F", _JittedObject(f, jitted, traces))


class _JittedObject:
    """A callable object, such as a module, whose attributes stay its own."""

    def __init__(self, original: object, call: Callable[..., Any], traces: Traces) -> None:
        vars(self).update(__wrapped__=original, _call=call, _traces=traces)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("__wrapped__"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__wrapped__, name, value)

    def __reduce__(self) -> tuple[object, ...]:
        return jit, (self.__wrapped__,)

    def __repr__(self) -> str:
        return f"jit({self.__wrapped__!r})"


class Traces:
    def __init__(self, f: Callable[..., Any]) -> None:
        self._f = f
        self._by_key: dict[Hashable, list[Compiled]] = {}
        self._clock = itertools.count()
        self.count = 0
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
        entries = [(k, each) for k, traces in list(self._by_key.items()) for each in traces]
        entries.sort(key=lambda entry: entry[1].last_used, reverse=True)
        by_key: dict[Hashable, list[Compiled]] = {}
        for kept_key, each in [(key, compiled), *entries][:MOST_TRACES]:
            by_key.setdefault(kept_key, []).append(each)
        self._by_key = by_key

        self.count += 1
        if str(self.count).rstrip("0") == "1" and self.count >= WARNS_AT:
            name = getattr(self._f, "__qualname__", type(self._f).__name__)
            warnings.warn(
                f"{name} has been traced {self.count} times, this time because "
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

"""A function's traces: finds the one that fits a call, and decides when another is worth making."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from dfpy._backends.cpu.runtime.locking import import_whole
from dfpy._core.anomaly import is_watching
from dfpy._core.dispatch import current_interpreter
from dfpy._errors import JitWarning, RetraceWarning
from dfpy._jit.invocation import Invocation, Untraceable, difference, invocation
from dfpy._jit.trees import is_alive
from dfpy._sites import warn

if TYPE_CHECKING:
    from dfpy._jit.compiled import Compiled
    from dfpy._jit.outside.holders import Place

MOST_TRACES: Final = 128  # kept for one function; the one unused for longest is dropped
WARNS_AT: Final = 10  # traces, and again at every tenfold count; or calls in a row that miss
_PATIENCE: Final = 3  # calls in a row that miss and are still traced
_LONGEST_WAIT: Final = 1024  # eager calls between two attempts
_PAID_OFF: Final = 100  # calls

Found: TypeAlias = "tuple[Compiled, Invocation]"  # a trace, and what to call it with


def must_run_eagerly() -> bool:
    return current_interpreter() is not None or is_watching()


def compile_call(f: Callable[..., Any], call: Invocation, *, must_last: bool = True) -> Compiled:
    import_whole("dfpy._jit.compiled")  # only now, so that importing dfpy loads no compiler
    from dfpy._jit.compiled import Compiled

    return Compiled(f, call, must_last=must_last)


class Traces:
    def __init__(self, f: Callable[..., Any]) -> None:
        self._f = f
        self._name = getattr(f, "__qualname__", type(f).__name__)
        self._by_key: dict[Hashable, list[Compiled]] = {}
        self._misses: dict[Hashable, tuple[int, str]] = {}  # how many in a row, and the reason
        self._clock = itertools.count()
        self._count = 0
        self._last_key: Any = None
        self._unliftable = False

    def _with_function(self, f: Callable[..., Any]) -> Traces:
        """For a copy of a module that holds the jitted function."""
        return Traces(f)

    def find(self, args: Any, kwargs: Any) -> Found | None:
        """`None` if the call must run eagerly."""
        if current_interpreter() is not None or is_watching():
            return None
        call = invocation(args, kwargs)
        if call is None:
            return None
        key, reason = call[0], ""
        for compiled in self._by_key.get(key, ()):
            if not compiled.outside.holds() or (reason := compiled.guards.broken()):
                continue
            whole = invocation(args, kwargs, compiled.inputs) if compiled.inputs else call
            if whole is call or (whole is not None and whole.key == compiled.key):
                compiled.last_used = next(self._clock)
                if self._misses:
                    self._misses.pop(key, None)
                return (compiled, whole) if compiled.allows_all or compiled.allows(whole) else None
        return self._miss(call, reason)

    def _miss(self, call: Invocation, reason: str) -> Found | None:
        """While every call misses, traces are tried ever more rarely, and the rest run eagerly."""
        misses, earlier_reason = self._misses.get(call.key, (0, ""))
        misses += 1
        if len(self._misses) > MOST_TRACES:
            self._misses = {}
        if misses == WARNS_AT:
            self._misses[call.key] = misses, earlier_reason
            warn(
                f"{self._name} runs eagerly, because {earlier_reason}. Its results are right, but "
                "no faster. Do that part outside it, and pass what changes as a tensor.",
                JitWarning,
            )
        is_due = misses % _LONGEST_WAIT == 0 or (misses >= 8 and misses.bit_count() == 1)
        if misses > _PATIENCE and not is_due:
            self._misses[call.key] = misses, earlier_reason
            return None

        stale = self._by_key.get(call.key, [])[:1]
        changes = [change for each in stale for change in each.outside.changes()]
        if changes or (stale and not reason):
            reason = f"{changes[0][0] if changes else 'a tensor that it reads'} keeps changing"
        whole = self._with_inputs(call)
        try:
            compiled = compile_call(self._f, whole)
        except Untraceable as refusal:
            self._unliftable |= bool(whole.places)
            self._misses[call.key] = max(misses, _PATIENCE), str(refusal)
            return None
        if compiled.obstacle:  # it still serves this call, for which the Python has run
            self._misses[call.key] = misses, compiled.obstacle
        else:
            self._misses[call.key] = misses, reason
            is_waste = not stale or stale[0].last_used - stale[0].first_used < _PAID_OFF
            self._keep(call.key, compiled)
            if is_waste and misses <= _PATIENCE:
                self._count_trace(call.key, reason)
        return (compiled, whole) if compiled.allows(whole) else None

    def _with_inputs(self, call: Invocation) -> Invocation:
        """Outside tensors are constants of a trace until they change, and inputs after that."""
        if self._unliftable:
            return call
        places: dict[object, Place] = {}
        for key in (call.key, self._last_key):
            for latest in self._by_key.get(key, [])[:1]:
                changed = [place for _, place in latest.outside.changes() if place]
                for place in (*latest.inputs_read, *changed):
                    alone = invocation((), {}, [place])
                    if alone is not None and alone.values:
                        places[place.holder.identity, place.key] = place
        return invocation(call.args, call.kwargs, list(places.values())) or call

    def _keep(self, key: Hashable, compiled: Compiled) -> None:
        compiled.first_used = compiled.last_used = next(self._clock)
        entries = [
            (k, each)
            for k, traces in list(self._by_key.items())
            for each in traces
            if is_alive(k) and each.outside.is_alive
        ]
        entries.sort(key=lambda entry: entry[1].last_used, reverse=True)
        by_key: dict[Hashable, list[Compiled]] = {}
        for kept_key, each in [(key, compiled), *entries][:MOST_TRACES]:
            by_key.setdefault(kept_key, []).append(each)
        self._by_key = by_key

    def _count_trace(self, key: Hashable, reason: str) -> None:
        before, self._last_key = self._last_key, key
        self._count += 1
        if str(self._count).rstrip("0") == "1" and self._count >= WARNS_AT:
            warn(
                f"{self._name} has been traced {self._count} times, this time because "
                f"{reason or difference(before, key)}. A trace costs more than an "
                "eager call. Pad to a few shapes, and pass a changing number as a Tensor0D.",
                RetraceWarning,
            )

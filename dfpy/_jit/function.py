"""`jit` itself, for functions, methods and modules."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar, cast

from dfpy._errors import OperandError
from dfpy._jit.cache import Traces
from dfpy.nn._holders import slot_names
from dfpy.nn._module import Module

F = TypeVar("F", bound=Callable[..., Any])


def jit(f: F, /) -> F:
    """`f` with the same type and results, compiled at its first call and replayed after that.

    `backward` and `opt.update` may be inside. If anything else that `f` reads changes, it is
    read again or `f` is traced again. Reading a traced tensor's numbers raises `JitError`.
    """
    if not callable(f):
        raise OperandError(f"jit: got {type(f).__name__}. Pass a function, or use @df.jit.")
    # These two stay what they are, so that a copy of a model uses its own parameters.
    if isinstance(f, MethodType) and isinstance(f.__self__, Module):
        return cast("F", MethodType(jit(f.__func__), f.__self__))
    if isinstance(f, Module):
        return cast("F", _twin(f, _jitted_class(type(f))))
    find = Traces(f).find

    def jitted(*args: Any, **kwargs: Any) -> Any:
        found = find(args, kwargs)
        return f(*args, **kwargs) if found is None else found[0].run(found[1])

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

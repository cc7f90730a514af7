"""Finds the modules behind a callable, to name their state and to leave them as they were."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType, MethodType

from dfpy.nn._module import Contents, Module


def modules_of(model: object) -> dict[str, Module]:
    """By the prefix of their state's names. A function's are those that it names or is bound to."""
    named = {name: each for name, each in _holdings(model).items() if isinstance(each, Module)}
    return {f"{name}." if len(named) > 1 else "": module for name, module in named.items()}


def _holdings(model: object) -> dict[str, object]:
    if isinstance(model, MethodType):
        return {"self": model.__self__}
    if isinstance(model, partial):
        given = {str(position): each for position, each in enumerate(model.args)}
        return {**_holdings(model.func), **given, **model.keywords}
    if not isinstance(model, FunctionType):
        return {"model": model}
    if wrapped := getattr(model, "__wrapped__", None):
        return _holdings(wrapped)
    try:
        found = inspect.getclosurevars(model)
    except ValueError:  # a variable that is not assigned yet
        return {}
    return {**found.globals, **found.nonlocals}


def state_names(modules: dict[str, Module]) -> dict[int, str]:
    """The first name of each parameter and buffer, by the id of its array."""
    names: dict[int, str] = {}
    for prefix, module in modules.items():
        for name, value in module._saved().items():
            names.setdefault(id(value.data), prefix + name)
    return names


@contextmanager
def attributes_kept(modules: dict[str, Module]) -> Iterator[None]:
    """Undo the assignments to their attributes that the block makes."""
    everything = [each for module in modules.values() for _, each in Contents(module).modules]
    kept = [(vars(each), dict(vars(each))) for each in everything]
    try:
        yield
    finally:
        for now, before in kept:
            now.update(before)
            for name in now.keys() - before.keys():
                del now[name]

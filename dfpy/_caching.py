"""Two caches whose versions in the standard library would hang or leak here."""

import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

__all__ = ["cached_by_class", "cached_property"]

T = TypeVar("T")

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        """Without Python 3.11's lock, on which a child forked at the wrong moment would hang."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


def cached_by_class(function: Callable[[type], T]) -> Callable[[type], T]:
    """It does not keep the class alive, since a jitted module's class holds its traces."""
    known: dict[int, tuple[T, object]] = {}

    @functools.wraps(function)
    def cached(kind: type) -> T:
        if id(kind) not in known:
            known[id(kind)] = (
                function(kind),
                weakref.ref(kind, functools.partial(known.pop, id(kind))),
            )
        return known[id(kind)][0]

    return cached

"""`functools.cached_property`, without the lock that it has in Python 3.11.

All instances share that lock, so a child that is forked while a thread holds it would hang.
"""

import functools
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))

"""The gamma family."""

from dfpy._tensor.core import Core
from dfpy._tensor.types import E, H, S


class Special(Core[S, H, E]):
    __slots__ = ()

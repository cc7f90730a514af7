"""Methods that standardise."""

from dfpy._tensor.core import Core
from dfpy._tensor.types import E, H, S


class Normalizing(Core[S, H, E]):
    __slots__ = ()

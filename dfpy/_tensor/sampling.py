"""Methods that draw random numbers."""

from dfpy._tensor.core import Core
from dfpy._tensor.types import E, H, S


class Sampling(Core[S, H, E]):
    __slots__ = ()

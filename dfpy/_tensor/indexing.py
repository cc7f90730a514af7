"""Methods that read and write at indices."""

from dfpy._tensor.core import Core
from dfpy._tensor.types import E, H, S


class Indexing(Core[S, H, E]):
    __slots__ = ()

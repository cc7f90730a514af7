"""An array that is read a piece at a time, so that no second copy of it need ever exist."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Final, TypeAlias

import numpy as np

from dfpy._core.device import Array, Shape
from dfpy._dtypes import StorageType, info

Job: TypeAlias = Callable[[], None]  # which any thread may do
Fill: TypeAlias = Callable[[Array], list[Job]]  # that give a contiguous array an entry's elements

VERSION: Final = 2  # the newest
VERSION_KEY: Final = "dfpy.version"
ONLY_TENSOR: Final = "the array"  # the name of what a .npy file holds
_PIECE: Final = 1 << 16  # elements


class BadFileError(Exception):
    """What is wrong with a file. Whoever opened it adds the operation and the path."""


@dataclass(frozen=True)
class Entry:
    shape: Shape
    pieces: Callable[[], Iterator[Array]]  # vectors, each valid until the next is asked for
    is_fortran: bool = False
    # A quicker way, by the name of a type that holds it exactly.
    fills: Mapping[str, Fill] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def beside(self, array: Array) -> Iterator[tuple[Array, "Array | np.flatiter[Array]", slice]]:
        """Each piece, with the elements of the contiguous `array` and its place among them."""
        elements, start = array.T.flat if self.is_fortran else array.reshape(-1), 0
        for piece in self.pieces():
            yield piece, elements, slice(start, start + len(piece))
            start += len(piece)


def entry_of(array: Array) -> Entry:
    return Entry(array.shape, lambda: _pieces_of(array))


def _pieces_of(array: Array) -> Iterator[Array]:
    pieces: object = np.nditer(
        array, ["external_loop", "buffered", "zerosize_ok"], order="C", buffersize=_PIECE
    )
    assert isinstance(pieces, Iterator)
    return pieces


def bytes_of(array: Array, dtype: StorageType) -> Iterator[bytes]:
    """The elements in C order, little-endian."""
    for piece in _pieces_of(array):
        bits = piece.astype(dtype, copy=False).view(f"u{dtype.itemsize}")
        yield bits.astype(bits.dtype.newbyteorder("<"), copy=False).tobytes()


def read_pieces(stream: IO[bytes], count: int, dtype: StorageType) -> Iterator[Array]:
    for start in range(0, count, _PIECE):
        wanted = min(_PIECE, count - start) * dtype.itemsize
        data = stream.read(wanted)
        if len(data) != wanted:
            raise cut_off()
        yield np.frombuffer(data, dtype)


def declared_shape(name: str, sizes: object) -> Shape:
    if (
        not isinstance(sizes, list)
        or len(sizes) > 32
        or not all(type(size) is int and size >= 0 for size in sizes)
        or math.prod(size or 1 for size in sizes) >> 56
    ):
        raise damaged(f"{name} has an impossible shape")
    return tuple(sizes)


def version_for(layouts: Iterable[tuple[Shape, StorageType]]) -> int:
    """The oldest that holds such tensors, so that older releases read all that they can."""
    versions = (2 if len(shape) > 4 else info(dtype).checkpoint_version for shape, dtype in layouts)
    return max(versions, default=1)


def check_version(declared: object) -> None:
    if any(declared == str(known) for known in range(1, VERSION + 1)):
        return
    if isinstance(declared, str) and declared.isdecimal() and declared.strip("0"):
        raise BadFileError(
            f"has format version {declared:.20}, and this dfpy reads up to {VERSION}. "
            "Upgrade it with `git pull` and `pip install .` in your clone of dfpy."
        )
    raise damaged("its format version cannot be read")


def unknown_type(name: str, declared: str) -> BadFileError:
    other = "" if name == ONLY_TENSOR else f", or drop it with rename={{{name!r}: None}}"
    return BadFileError(
        f"holds {name} as {declared:.40}, which dfpy does not read. "
        f"Save it as floats or integers{other}."
    )


def altered(reason: str) -> BadFileError:
    return BadFileError(
        f"was changed after dfpy saved it: {reason:.200}. If a tool converted or edited it and "
        "kept dfpy's metadata, load it with "
        "model.load_state_dict(safetensors.numpy.load_file(path)), or save it again with no "
        "metadata. If not, it is damaged: copy or download it again."
    )


def cut_off() -> BadFileError:
    return damaged("it ends in the middle of a tensor")


def damaged(reason: object) -> BadFileError:
    return BadFileError(
        f"is cut off, corrupt or not what its suffix says: {reason!s:.200}. "
        "Copy or download it again, or use an earlier checkpoint."
    )

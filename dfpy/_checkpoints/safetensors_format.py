"""The safetensors layout: the length of a JSON header, the header, and then the tensors' bytes."""

import json
import math
import os
import sys
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import IO, Any, Final, NamedTuple

import numpy as np

from dfpy._backends.cpu.runtime.buffers import populate
from dfpy._checkpoints import entries
from dfpy._checkpoints.entries import VERSION_KEY, Entry, Fill, Job, altered, damaged
from dfpy._core.device import Array
from dfpy._core.value import Value
from dfpy._dtypes import BF16, StorageType, name_of

_METADATA: Final = "__metadata__"
_CHECKSUM: Final = "dfpy.crc32."
_LONGEST_HEADER: Final = 100_000_000  # the limit of the format's own library
_READS_IN_PLACE: Final = hasattr(os, "preadv") and sys.byteorder == "little"
_CACHED: Final = 1 << 18  # elements
_JOB: Final = 1 << 22
_TYPES: Final[dict[str, StorageType]] = {
    "BOOL": np.dtype("u1"),
    "BF16": np.dtype("<u2"),
    **{f"F{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{
        f"{k}{bits}": np.dtype(f"<{k.lower()}{bits // 8}") for k in "IU" for bits in (8, 16, 32, 64)
    },
}


def write(file: IO[bytes], values: Mapping[str, Value]) -> None:
    # The widest types come first, so that every tensor is aligned.
    names = sorted(values, key=lambda name: -values[name].data.itemsize)
    # Hugging Face's loaders ask for "format". The checksums are filled in afterwards.
    version = entries.version_for((each.data.shape, each.data.dtype) for each in values.values())
    metadata = {"format": "pt", VERSION_KEY: str(version)}
    header: dict[str, Any] = {_METADATA: metadata}
    end = 0
    for name in names:
        data = values[name].data
        kind = name_of(data.dtype).upper()
        start, end = end, end + data.size * data.itemsize
        header[name] = {"dtype": kind, "shape": data.shape, "data_offsets": (start, end)}
        metadata[_CHECKSUM + name] = "0" * 8
    file.write(_encoded(header))
    for name in names:
        value, checksum = values[name], zlib.crc32(header[name]["dtype"].encode())
        for piece in entries.bytes_of(value.to_host(), value.data.dtype):
            file.write(piece)
            checksum = zlib.crc32(piece, checksum)
        metadata[_CHECKSUM + name] = f"{checksum:08x}"
    file.seek(0)
    file.write(_encoded(header))


def _encoded(header: object) -> bytes:
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def read(file: IO[bytes], file_size: int) -> dict[str, Entry]:
    header = _read_header(file, file_size)
    origin, metadata = file.tell(), header.pop(_METADATA, None) or {}
    if not isinstance(metadata, dict):
        raise damaged("its metadata is not a table")
    # Either mark is enough, so that damage to one cannot turn the checks off.
    is_ours = VERSION_KEY in metadata or any(key.startswith(_CHECKSUM) for key in metadata)
    if is_ours:
        entries.check_version(metadata.get(VERSION_KEY))

    found, spans = {}, []
    for name, description in header.items():
        match description:
            case {"dtype": str(kind), "shape": sizes, "data_offsets": [int(start), int(end)]}:
                shape = entries.declared_shape(name, sizes)
            case _:
                raise damaged(f"{name} is not described as a tensor")
        count, checksum = math.prod(shape), metadata.get(_CHECKSUM + name)
        if end < start or (kind in _TYPES and end - start != count * _TYPES[kind].itemsize):
            raise damaged(f"the shape of {name} does not match its length")
        if is_ours and checksum is None:
            raise altered(f"{name} has no checksum")
        spans.append((start, end))
        stored = _Stored(file, origin + start, name, kind, count, checksum)
        found[name] = Entry(shape, stored.pieces, fills=stored.fills())
    spans.sort()
    if [0, *(end for _, end in spans)] != [*(start for start, _ in spans), file_size - origin]:
        raise damaged("the tensors that it declares do not add up to its length")
    return found


def _read_header(file: IO[bytes], file_size: int) -> dict[str, Any]:
    length = int.from_bytes(file.read(8), "little")
    if length > min(file_size - 8, _LONGEST_HEADER):
        raise damaged(f"it declares a header of {length:,} bytes")
    try:
        header = json.loads(file.read(length).decode(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        raise damaged("its header is not JSON") from None
    if not isinstance(header, dict):
        raise damaged("its header is not a table")
    return header


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) != len(pairs):
        raise damaged("its header has a name twice")
    return table


class _Stored(NamedTuple):
    """A tensor in a file. It is copied, since a mapping would follow later changes of the file."""

    file: IO[bytes]
    start: int
    name: str
    kind: str
    size: int
    checksum: object

    def pieces(self) -> Iterator[Array]:
        if self.kind not in _TYPES:
            raise entries.unknown_type(self.name, self.kind)
        self.file.seek(self.start)
        for piece in self._checked(entries.read_pieces(self.file, self.size, _TYPES[self.kind])):
            if self.kind == "BF16":
                yield piece.astype(np.uint16, copy=False).view(BF16._numpy)
            else:
                yield piece != 0 if self.kind == "BOOL" else piece

    def fills(self) -> dict[str, Fill]:
        if self.kind not in _TYPES or self.kind == "BOOL" or not _READS_IN_PLACE:
            return {}
        return dict.fromkeys([self.kind, "F32"] if self.kind == "BF16" else [self.kind], self._jobs)

    def _jobs(self, array: Array) -> list[Job]:
        """A checksum must be worked out in order."""
        elements = array.reshape(-1)
        if self.checksum is not None:
            return [partial(self._fill, elements, 0)]
        return [partial(self._fill, elements[at:][:_JOB], at) for at in range(0, self.size, _JOB)]

    def _fill(self, elements: Array, first: int) -> None:
        is_widened = elements.itemsize > _TYPES[self.kind].itemsize
        halves = np.empty(min(len(elements), _CACHED) * is_widened, np.uint16)

        def pieces() -> Iterator[Array]:
            for at in range(0, len(elements), _CACHED):
                populate(target := elements[at : at + _CACHED])
                piece = self._read(halves[: len(target)] if is_widened else target, first + at)
                if is_widened:  # a bfloat16 is the upper half of a float32
                    words = target.view(np.uint32)
                    words[...] = piece
                    words <<= 16
                yield piece

        deque(self._checked(pieces()), maxlen=0)

    def _read(self, piece: Array, first: int) -> Array:
        """The bytes go straight to their place, and the file's position stays where it is."""
        rest, offset = piece.view(np.uint8), self.start + first * piece.itemsize
        while len(rest):
            if not (count := os.preadv(self.file.fileno(), [rest.data], offset)):
                raise entries.cut_off()
            rest, offset = rest[count:], offset + count
        return piece

    def _checked(self, pieces: Iterable[Array]) -> Iterator[Array]:
        found = zlib.crc32(self.kind.encode())
        for piece in pieces:
            if self.checksum is not None:
                found = zlib.crc32(piece.view(np.uint8).data, found)
            yield piece
        if self.checksum not in (None, f"{found:08x}"):
            raise altered(f"{self.name} does not match its checksum")

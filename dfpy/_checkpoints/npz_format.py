"""The npz layout: a zip of `.npy` files. `numpy.load` would allocate whatever one declares."""

import io
import math
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Final

import numpy as np

from dfpy import _dtypes as dtypes
from dfpy._checkpoints import entries
from dfpy._checkpoints.entries import VERSION_KEY, Entry, damaged
from dfpy._core.device import Array
from dfpy._core.value import Value
from dfpy._dtypes import StorageType, computing_type

_MAGIC: Final = b"\x93NUMPY"
_LONGEST_HEADER: Final = 10_000
_NUMBERS: Final = re.compile(r"[<>|=](b1|[iu][1248]|f[248])")
# How many times its stored size a member can be.
_EXPANSION: Final = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}


def write(file: IO[bytes], values: Mapping[str, Value]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        version = entries.version_for(
            (x.data.shape, _stored(x.data.dtype)) for x in values.values()
        )
        archive.comment = f"{VERSION_KEY}={version}".encode()
        for name, value in values.items():
            array, header = value.to_host(), io.BytesIO()
            dtype = _stored(array.dtype)
            descr = dtype.newbyteorder("<").str
            np.lib.format.write_array_header_1_0(
                header, {"descr": descr, "fortran_order": False, "shape": array.shape}
            )
            info = zipfile.ZipInfo(f"{name}.npy")
            info.file_size = (
                header.tell() + array.size * dtype.itemsize
            )  # which says whether it needs zip64
            with archive.open(info, "w") as member:
                member.write(header.getvalue())
                member.writelines(entries.bytes_of(array, dtype))


def _stored(dtype: StorageType) -> StorageType:
    """A type that NumPy itself lacks is stored exactly in a wider one."""
    return dtype if dtypes.info(dtype).module == "numpy" else computing_type(dtype)


def read(file: IO[bytes], file_size: int) -> dict[str, Entry]:
    with _as_damage():
        archive = zipfile.ZipFile(file)
        key, _, version = archive.comment.decode("latin-1").partition("=")
        if key == VERSION_KEY:
            entries.check_version(version)
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        # zipfile forgives a lost end, and a list of members that is short or has repeats.
        file.seek(file_size - len(archive.comment) - 12)
        count, comment_length = struct.unpack("<H8xH", file.read(12))
        if comment_length != len(archive.comment) or count not in (len(members), 0xFFFF):
            raise damaged("its list of members is not whole")
        return {name: _entry(archive, name, info, file_size) for name, info in members.items()}


def _entry(archive: zipfile.ZipFile, name: str, info: zipfile.ZipInfo, file_size: int) -> Entry:
    if info.compress_type not in _EXPANSION:
        raise damaged(f"{name} is neither stored nor deflated")
    if info.file_size > min(info.compress_size, file_size) * _EXPANSION[info.compress_type]:
        raise damaged(f"{name} declares {info.file_size:,} bytes, which the file cannot hold")
    with archive.open(info) as member:
        descr, is_fortran, sizes = _read_header(name, member)
        start = member.tell()
    shape = entries.declared_shape(name, sizes)
    dtype = np.dtype(descr) if _NUMBERS.fullmatch(descr) else None
    if dtype is not None and info.file_size - start != math.prod(shape) * dtype.itemsize:
        raise damaged(f"the shape of {name} does not match its length")

    def pieces() -> Iterator[Array]:
        if dtype is None:
            raise entries.unknown_type(name, "pickled objects" if "O" in descr else descr)
        with _as_damage(), archive.open(info) as member:  # which checks the CRC at the end
            member.read(start)
            for piece in entries.read_pieces(member, math.prod(shape), dtype):
                yield piece.view(np.uint8) != 0 if dtype.kind == "b" else piece

    return Entry(shape, pieces, is_fortran)


def _read_header(name: str, member: IO[bytes]) -> tuple[str, bool, list[int]]:
    opening = member.read(8)
    length = int.from_bytes(member.read(2 if opening[6:7] == b"\1" else 4), "little")
    if opening.startswith(_MAGIC) and length <= _LONGEST_HEADER:
        text = member.read(length).decode("latin-1")
        descr = re.search(r"'descr': *'?([^',]*)", text)
        order = re.search(r"'fortran_order': *(True|False)", text)
        sizes = re.search(r"'shape': *\(([0-9, ]*)\)", text)
        if descr and order and sizes:
            return descr[1], order[1] == "True", list(map(int, sizes[1].replace(",", " ").split()))
    raise damaged(f"{name} is not a NumPy array")


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        struct.error,
        EOFError,
        OverflowError,
        RuntimeError,  # for encryption, and other features of zip
        ValueError,
    ) as error:
        raise damaged(error) from None

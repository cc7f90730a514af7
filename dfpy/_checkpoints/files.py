"""Opens a checkpoint by its suffix, and replaces one so that it is never seen half written."""

import importlib
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Final, Protocol, TypeAlias

from dfpy._checkpoints.entries import BadFileError, Entry, Fill, Job, damaged
from dfpy._core.device import Array
from dfpy._core.value import Value
from dfpy._errors import CheckpointError

FilePath: TypeAlias = str | os.PathLike[str]

# The names that Hugging Face gives them.
_WEIGHTS: Final = "model.safetensors"
_INDEX: Final = ".index.json"


class _Format(Protocol):
    def write(self, file: IO[bytes], values: Mapping[str, Value]) -> None: ...
    def read(self, file: IO[bytes], file_size: int) -> dict[str, Entry]: ...


def _format_of(operation: str, path: object, is_single: bool) -> _Format:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    suffix = Path(text).suffix.lower() if isinstance(text, str) and "\0" not in text else ""
    if is_single != (suffix == ".npy"):
        example = "df.save(path, x)" if operation == "save" else "df.load(path, like=x)"
        raise CheckpointError(
            f"{operation}: got {text!r:.200}. A single tensor goes with a path that ends in .npy, "
            f"as in {example}, and all else with one that ends in .safetensors or .npz."
        )
    if suffix not in (".safetensors", ".npz", ".npy"):
        raise CheckpointError(
            f"{operation}: got {text!r:.200}. Pass a path that ends in .safetensors or .npz. "
            "Pickles are never read: convert a .pt file with safetensors.torch.save_file."
        )
    # Only now, since zipfile and json would add to the time that every program takes to start.
    return importlib.import_module(f"dfpy._checkpoints.{suffix[1:]}_format")


@contextmanager
def opened(path: FilePath, *, is_single: bool = False) -> Iterator[tuple[dict[str, Entry], int]]:
    """The checkpoint's entries, which can be read within the block, and its size."""
    with ExitStack() as stack:
        if not is_single and isinstance(path, str | os.PathLike):
            path = _checkpoint_in(Path(path)) if os.path.isdir(path) else path  # noqa: PTH112
            if os.fspath(path).lower().endswith(_INDEX):
                yield _open_shards(Path(path), stack)
                return
        yield _open(path, stack, is_single)


def _checkpoint_in(folder: Path) -> Path:
    for name in (_WEIGHTS, _WEIGHTS + _INDEX):
        if os.path.lexists(folder / name):
            return folder / name
    raise CheckpointError(
        f"load: the folder {folder} holds neither {_WEIGHTS} nor {_WEIGHTS}{_INDEX}. Pass the path "
        "of the file, or download the weights as safetensors. Pickles are never read."
    )


def _open(
    path: FilePath, stack: ExitStack, is_single: bool = False
) -> tuple[dict[str, Entry], int]:
    layout = _format_of("load", path, is_single)

    def pieces(entry: Entry) -> Iterator[Array]:
        with _blaming(path):
            yield from entry.pieces()

    def fill(jobs_for: Fill, array: Array) -> list[Job]:
        return [_blaming(path)(job) for job in jobs_for(array)]

    def blamed(entry: Entry) -> Entry:
        fills = {name: partial(fill, each) for name, each in entry.fills.items()}
        return replace(entry, pieces=partial(pieces, entry), fills=fills)

    with _blaming(path):
        file = stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
        size = os.fstat(file.fileno()).st_size
        entries = layout.read(file, size).items()
    return {key: blamed(entry) for key, entry in entries}, size


def _open_shards(index: Path, stack: ExitStack) -> tuple[dict[str, Entry], int]:
    entries: dict[str, Entry] = {}
    total = 0
    with _blaming(index):
        homes = importlib.import_module("dfpy._checkpoints.shards").read_index(index)
        for shard in dict.fromkeys(homes.values()):
            found, size = _open(index.parent / shard, stack)
            if absent := [key for key in homes if homes[key] == shard and key not in found]:
                raise damaged(f"it says that {shard} holds {absent[0]}, which it does not")
            entries |= {key: each for key, each in found.items() if homes.get(key, shard) == shard}
            total += size
    return entries, total


@contextmanager
def _blaming(path: FilePath) -> Iterator[None]:
    try:
        yield
    except BadFileError as error:
        raise CheckpointError(f"load: {path} {error} Nothing was loaded.") from None
    except OSError as error:
        raise CheckpointError(
            f"load: cannot read {path}: {error.strerror or error}. Check the path and the file."
        ) from error


def write(path: FilePath, values: Mapping[str, Value], *, is_single: bool = False) -> None:
    layout = _format_of("save", path, is_single)
    for name in values:
        if name == "__metadata__" or not name.isprintable():
            raise CheckpointError(f"save: a file cannot hold the name {name!r}. Rename its key.")
    try:
        with replacing(Path(os.path.realpath(path))) as file:
            layout.write(file, values)
    except OSError as error:
        raise CheckpointError(
            f"save: cannot write {path}: {error.strerror or error}. Any earlier file is unchanged. "
            "Check that the folder exists, is writable and has room."
        ) from error


@contextmanager
def replacing(target: Path) -> Iterator[IO[bytes]]:
    if target.exists() and not target.is_file():
        raise OSError("it is not a regular file")
    temporary = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            with suppress(FileNotFoundError, PermissionError):  # some file systems have no modes
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise
    with suppress(OSError):  # makes the new name durable, where a folder can be synced
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

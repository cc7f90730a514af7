"""Compiled kernels on disk. The cache only ever saves time: any fault in it is a miss."""

import contextlib
import hashlib
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size


def read(name: str) -> bytes | None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            stored = (folder / name).read_bytes()
            content = stored[_DIGEST_BYTES:]
            if stored[:_DIGEST_BYTES] == _digest(name, content):
                return content
    return None


def write(name: str, content: bytes) -> None:
    for folder in _folders():
        draft = folder / f"{name}.{os.urandom(8).hex()}"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft.write_bytes(_digest(name, content) + content)
            draft.replace(folder / name)  # atomic, so other processes never see half a file
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()
        else:
            return


def _digest(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _folders() -> Iterator[Path]:
    """Where the cache may be, in order of preference."""
    if chosen := os.environ.get("DFPY_CACHE_DIR"):
        yield Path(chosen)
        return
    with contextlib.suppress(RuntimeError):  # there is no home directory
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dfpy"
    if fallback := _private_temporary_folder():
        yield fallback


def _private_temporary_folder() -> Path | None:
    """The cache holds code that will be run, so no other user may be able to write to it."""
    if not hasattr(os, "getuid"):
        return None
    try:
        folder = Path(tempfile.gettempdir()) / f"dfpy-{os.getuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return None
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o022
    return folder if is_private and stat.S_ISDIR(status.st_mode) else None

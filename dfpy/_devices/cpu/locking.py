"""Keeps a fork or a Ctrl-C from catching the compiler half way."""

import contextlib
import importlib
import logging  # noqa: F401
import os
import sys
import threading
from types import ModuleType
from typing import Final

compiler_lock: Final = threading.RLock()

if hasattr(os, "register_at_fork"):
    # A child must not inherit a compiler that another thread was in the middle of using. Numba
    # logs while it holds this lock, so a fork must take this one before logging's: hooks run in
    # reverse order, and the import above has registered that one.
    os.register_at_fork(
        before=compiler_lock.acquire,
        after_in_parent=compiler_lock.release,
        after_in_child=compiler_lock.release,
    )


def import_whole(name: str) -> ModuleType:
    """Import where no KeyboardInterrupt comes: a half-imported Numba stays broken."""

    def attempt() -> None:
        with contextlib.suppress(Exception):  # the second attempt, below, reports it
            importlib.import_module(name)

    if name not in sys.modules:
        with contextlib.suppress(RuntimeError):  # no thread can start while Python shuts down
            importer = threading.Thread(target=attempt)
            importer.start()
            importer.join()
    return importlib.import_module(name)

"""Attributes that are replaced only while some thread traces, so that eager code pays nothing."""

import os
import threading
from collections.abc import Callable, Mapping
from typing import Final, TypeVar, final

T = TypeVar("T")

_lock: Final = threading.RLock()
_ABSENT: Final = object()
_originals: Final[dict[object, dict[str, object]]] = {}  # by owner
_active: Final[set["Hooks"]] = set()


@final
class Hooks:
    """One trace's replacements. They must act as the originals do for any other thread."""

    def __init__(self) -> None:
        self._owners: set[object] = set()
        self._thread = threading.get_ident()

    def replace(self, owner: object, attributes: Mapping[str, object]) -> None:
        with _lock:
            _active.add(self)
            self._owners.add(owner)
            if owner not in _originals:
                _originals[owner] = {name: vars(owner).get(name, _ABSENT) for name in attributes}
            for name, replacement in attributes.items():
                if vars(owner).get(name, _ABSENT) is _originals[owner][name]:
                    setattr(owner, name, replacement)

    def remove(self) -> None:
        """It can be called again if it was interrupted."""
        with _lock:
            _active.discard(self)
            for owner in _originals.keys() - {each for hooks in _active for each in hooks._owners}:
                for name, original in _originals[owner].items():
                    if original is not _ABSENT:
                        setattr(owner, name, original)
                    elif name in vars(owner):
                        delattr(owner, name)
                del _originals[owner]


def run_then(work: Callable[[], T], clean_up: Callable[[], None]) -> T:
    """`clean_up` runs to its end even if a Ctrl-C lands in it, so it must bear being run twice."""
    try:
        try:
            return work()
        finally:
            clean_up()
    except BaseException:
        clean_up()
        raise


def _forget_other_threads() -> None:
    _lock.release()
    for hooks in [each for each in _active if each._thread != threading.get_ident()]:
        hooks.remove()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_other_threads
    )

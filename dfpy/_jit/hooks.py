"""Attributes that are replaced only while some thread traces, so that eager code pays nothing."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Final

_lock: Final = threading.Lock()
_ABSENT: Final = object()
_active: Final[dict[object, tuple[int, dict[str, object]]]] = {}


@contextmanager
def replaced(owner: object, attributes: Mapping[str, object]) -> Iterator[None]:
    """The replacements must act as the originals do for a thread that is not tracing."""
    with _lock:
        users, originals = _active.get(owner, (0, {}))
        if not users:
            originals = {name: vars(owner).get(name, _ABSENT) for name in attributes}
            for name, replacement in attributes.items():
                setattr(owner, name, replacement)
        _active[owner] = users + 1, originals
    try:
        yield
    finally:
        with _lock:
            users, originals = _active.pop(owner)
            if users > 1:
                _active[owner] = users - 1, originals
            else:
                for name, original in originals.items():
                    if original is _ABSENT:
                        delattr(owner, name)
                    else:
                        setattr(owner, name, original)

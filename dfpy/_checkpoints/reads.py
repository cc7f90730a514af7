"""Reads a checkpoint's tensors on all cores, since fresh memory is slow to touch."""

import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Final

from dfpy._backends.cpu.runtime.limits import current_core, leave_core, thread_count
from dfpy._checkpoints.entries import Job

_THREAD_BYTES: Final = 1 << 23  # that are worth another thread
_MOST_THREADS: Final = 8


class Reads:
    def __init__(self) -> None:
        self._waiting: deque[Job] = deque()
        self._bytes = 0

    def add(self, jobs: Iterable[Job], size: int) -> None:
        self._waiting += jobs
        self._bytes += size

    def finish(self) -> None:
        """When this returns or raises, no thread is reading any more."""
        waiting, errors = self._waiting, list[Exception]()

        def work() -> None:
            while not errors:
                try:
                    job = waiting.popleft()
                except IndexError:
                    return
                try:
                    job()
                except Exception as error:
                    errors.append(error)

        def help_out(starters_core: int | None) -> None:
            leave_core(starters_core)
            work()

        wanted = min(self._bytes // _THREAD_BYTES, len(waiting))
        helpers, self._bytes = [], 0
        try:
            with suppress(RuntimeError):  # should the system refuse a thread, the others go on
                for _ in range(1, wanted and min(wanted, thread_count(), _MOST_THREADS)):
                    (helper := threading.Thread(target=help_out, args=[current_core()])).start()
                    helpers.append(helper)
            work()
        finally:
            waiting.clear()
            for helper in helpers:
                helper.join()
        if errors:
            raise errors[0]

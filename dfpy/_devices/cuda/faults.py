"""Indices out of range. A kernel notes the first on the GPU, and the next read raises its error."""

import itertools
from collections.abc import Callable, Hashable
from typing import Any, final

from dfpy._devices.cuda.gpu import Gpu
from dfpy._devices.interface import Array
from dfpy._dtypes import I64
from dfpy._errors import OutOfRangeError


@final
class Faults:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        # The site, or 0 for none; the index; and which coordinate it is.
        self.record: Any = gpu.empty((3,), I64._numpy)
        self._sites: dict[tuple[Any, ...], int] = {}
        self._numbers = itertools.count(1)
        self._clear()

    def site(self, refuse: Callable[..., None], *details: Hashable) -> int:
        """What a kernel reports for a read to call `refuse(index, coordinate, *details)`."""
        key = refuse, *details
        return self._sites.get(key) or self._sites.setdefault(key, next(self._numbers))

    def read(self, *arrays: Array) -> list[Array]:
        """Host copies of contiguous arrays, unless a fault is pending."""
        if not self._sites:
            return self._gpu.download(*arrays)
        *copies, record = self._gpu.download(*arrays, self.record)
        site, index, coordinate = record.tolist()
        if site:
            self._clear()
            refuse, *details = next(key for key, n in list(self._sites.items()) if n == site)
            try:
                refuse(index, coordinate, *details)
            except OutOfRangeError as error:
                raise OutOfRangeError(
                    f"{error} The GPU found this after that call had returned, and has skipped "
                    "every update since. To find the call, run it inside df.detect_anomaly()."
                ) from None
        return copies

    def _clear(self) -> None:
        with self._gpu.selected():
            self.record.data.memset_async(0, self.record.nbytes)
        self._gpu.wait()  # the next kernel may be on another stream

"""Softmax and cross entropy on a GPU, where a team of threads takes each row."""

import math
from typing import Final

from dfpy._devices.array_module.losses import label_out_of_range
from dfpy._devices.cuda.gpu import Kernel
from dfpy._devices.cuda.layouts import lanes_for
from dfpy._devices.cuda.reductions import CudaReductions
from dfpy._devices.cuda.rendering import Fold
from dfpy._devices.cuda.sources import THREADS
from dfpy._devices.interface import Array
from dfpy._dtypes import F64, I64, computing_type
from dfpy._expressions.nodes import inputs, not_equal
from dfpy._expressions.program import Program

_KEPT: Final = Fold(Program(not_equal(*inputs(2))))


class CudaRows(CudaReductions):
    def softmax(self, array: Array, *, log: bool) -> Array:
        result = self.empty(array.shape, array.dtype)
        self._launch_softmax("softmax", array, int(log), result)
        return result

    def softmax_gradient(self, upstream: Array, result: Array, *, log: bool) -> Array:
        gradient = self.empty(result.shape, result.dtype)
        self._launch_softmax(
            "softmax_gradient", upstream, self.contiguous(result), int(log), gradient
        )
        return gradient

    def cross_entropy(
        self,
        logits: Array,
        labels: Array,
        *,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
    ) -> Array:
        losses = self.empty(labels.shape, F64._numpy)
        site = self._faults.site(_refuse, logits.shape[1])
        targets = self._targets(labels, ignore_index, label_smoothing)
        self._launch_softmax("losses", logits, *targets, self._faults.record, site, losses)
        return self._reduce("mean" if ignore_index is None else "sum", losses, (0,), logits.dtype)

    def cross_entropy_gradient(
        self,
        upstream: Array,
        logits: Array,
        labels: Array,
        *,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
    ) -> Array:
        gradient = self.empty(logits.shape, logits.dtype)
        targets = self._targets(labels, ignore_index, label_smoothing)
        self._launch_softmax("loss_gradient", logits, *targets, upstream, gradient)
        return gradient

    def _targets(self, labels: Array, ignored: int | None, smoothing: float) -> tuple[object, ...]:
        kept = None
        if ignored is not None:
            (kept,) = self._fold(_KEPT, [labels, ignored], (0,), I64._numpy, (I64._numpy,))
        return self.contiguous(labels), kept, ignored or 0, float(smoothing)

    def _launch_softmax(self, name: str, array: Array, *arguments: object) -> None:
        kernel = self._gpu.kernel(
            "teams softmax", name, S=array.dtype, T=computing_type(array.dtype)
        )
        self._launch_rows(kernel, array, array.ndim - 1, *arguments)

    def _launch_rows(self, kernel: Kernel, array: Array, axis: int, *arguments: object) -> None:
        """A row is the axes from `axis` on."""
        rows, columns = math.prod(array.shape[:axis]), math.prod(array.shape[axis:])
        lanes = lanes_for(columns, THREADS)
        self._gpu.launch(
            kernel, rows * lanes, lanes, rows, columns, self.contiguous(array), *arguments
        )


def _refuse(label: int, coordinate: int, classes: int) -> None:
    raise label_out_of_range(label, classes)

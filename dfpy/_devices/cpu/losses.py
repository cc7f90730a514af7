"""Losses that are worth a pass of their own, on the CPU."""

from dfpy._devices.array_module.losses import check_labels
from dfpy._devices.cpu import abi
from dfpy._devices.cpu.reductions import CpuReductions
from dfpy._devices.interface import Array


class CpuLosses(CpuReductions):
    def cross_entropy(
        self,
        logits: Array,
        labels: Array,
        *,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
    ) -> Array:
        if not self._is_for_kernel(logits):
            return super().cross_entropy(
                logits, labels, ignore_index=ignore_index, label_smoothing=label_smoothing
            )
        failed = self._flag()
        shares = self._by_rows(
            abi.LOSSES, logits, labels, ignore_index, label_smoothing, failed=failed
        )
        if failed[0]:
            check_labels(labels, logits.shape[1], ignore_index)
        return self.reduce_in_stages("sum", shares, (0,))

    def cross_entropy_gradient(
        self,
        upstream: Array,
        logits: Array,
        labels: Array,
        *,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
    ) -> Array:
        if not self._is_for_kernel(logits):
            return super().cross_entropy_gradient(
                upstream, logits, labels, ignore_index=ignore_index, label_smoothing=label_smoothing
            )
        kind = abi.LOSS_GRADIENT
        return self._by_rows(kind, logits, labels, ignore_index, label_smoothing, upstream)

"""Losses that are worth a pass of their own, on the CPU."""

import math

from dfpy._devices.array_module.losses import check_labels
from dfpy._devices.cpu import abi
from dfpy._devices.cpu.plans import is_for_kernel
from dfpy._devices.cpu.reductions import CpuReductions
from dfpy._devices.interface import Array


class CpuLosses(CpuReductions):
    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        if not is_for_kernel(logits):
            return super().cross_entropy(logits, labels)
        loss = self._reduce_adjacent("mean", self._by_rows(abi.LOSSES, logits, labels), (0,))
        if math.isnan(loss):
            check_labels(labels, logits.shape[1])
        return loss

    def cross_entropy_gradient(self, upstream: Array, logits: Array, labels: Array) -> Array:
        if not is_for_kernel(logits):
            return super().cross_entropy_gradient(upstream, logits, labels)
        return self._by_rows(abi.LOSS_GRADIENT, logits, labels, float(upstream) / len(labels))

"""Losses that are worth a pass of their own."""

from typing import Any

from dfpy._devices.array_module.storage import ArrayStorage, quiet
from dfpy._devices.interface import Array
from dfpy._dtypes import F64, computing_type
from dfpy._errors import OutOfRangeError


class ArrayLosses(ArrayStorage):
    @quiet
    def cross_entropy(
        self,
        logits: Array,
        labels: Array,
        *,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
    ) -> Array:
        check_labels(labels, logits.shape[1], ignore_index)
        scores = self.softmax(self._array(logits, computing_type(logits.dtype)), log=True)
        if ignore_index is None:
            losses = self._losses(scores, labels, label_smoothing)
            return self.copy(self.reduce("mean", losses, (0,)), logits.dtype)
        if not logits.size:  # every label is ignored, or the check would have failed
            return self.full((), 0, logits.dtype)
        xp, kept = self._xp, labels != ignore_index
        losses = self._losses(scores, xp.where(kept, labels, 0), label_smoothing)
        shares = xp.where(kept, self._array(losses, F64._numpy) / kept.sum(), 0)
        return self.copy(self.reduce("sum", shares, (0,)), logits.dtype)

    @quiet
    def cross_entropy_gradient(
        self,
        upstream: Array,
        logits: Array,
        labels: Array,
        *,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
    ) -> Array:
        xp, dtype, classes = self._xp, computing_type(logits.dtype), logits.shape[1]
        excess = self.softmax(self._array(logits, dtype), log=False)
        is_labelled = labels[:, None] == xp.arange(classes)
        # The label's probability less 1 is minus the sum of the others, which does not cancel.
        others = xp.where(is_labelled, 0, excess).sum(1, F64._numpy, keepdims=True)
        excess = self._array(
            xp.where(is_labelled, xp.where(excess > 0.5, -others, excess - 1), excess), dtype
        )
        if label_smoothing and classes:
            excess += label_smoothing * (is_labelled - 1 / classes)
        if ignore_index is None:
            excess *= self._array(upstream, dtype) / len(labels)
        else:
            kept = labels[:, None] != ignore_index
            excess = xp.where(kept, excess * (self._array(upstream, dtype) / kept.sum()), 0)
        return self._array(excess, logits.dtype)

    def _losses(self, scores: Array, labels: Array, smoothing: float) -> Array:
        """A term with no weight is left out, since it may be infinite."""
        losses: Any = 0
        if smoothing < 1:
            losses = (smoothing - 1) * scores[self._xp.arange(len(labels)), labels]
        if smoothing > 0:
            losses = losses - smoothing * self.reduce("mean", scores, (1,))
        return self._array(losses, scores.dtype)


def check_labels(labels: Array, classes: int, ignore_index: int | None = None) -> None:
    outside = labels[(labels < 0) | (labels >= classes)]
    if ignore_index is not None:
        outside = outside[outside != ignore_index]
    if outside.size:
        raise label_out_of_range(int(outside[0]), classes)


def label_out_of_range(label: int, classes: int) -> OutOfRangeError:
    return OutOfRangeError(
        f"cross_entropy: label {label} is out of range for {classes} classes. "
        f"Number the classes from 0 to {classes - 1}, or give the model more outputs."
    )

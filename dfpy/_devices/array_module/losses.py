"""Losses that are worth a pass of their own."""

from dfpy._devices.array_module.storage import ArrayStorage, quiet
from dfpy._devices.interface import Array
from dfpy._dtypes import computing_type
from dfpy._errors import OutOfRangeError


class ArrayLosses(ArrayStorage):
    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        check_labels(labels, logits.shape[1])
        scores = self.softmax(self._array(logits, computing_type(logits.dtype)), log=True)
        picked = scores[self._xp.arange(len(labels)), labels]
        return self.copy(self.reduce("mean", -picked, (0,)), logits.dtype)

    @quiet
    def cross_entropy_gradient(self, upstream: Array, logits: Array, labels: Array) -> Array:
        dtype = computing_type(logits.dtype)
        excess = self.softmax(self._array(logits, dtype), log=False)
        excess[self._xp.arange(len(labels)), labels] -= 1
        excess *= self._array(upstream, dtype) / len(labels)
        return self._array(excess, logits.dtype)


def check_labels(labels: Array, classes: int) -> None:
    outside = labels[(labels < 0) | (labels >= classes)]
    if outside.size:
        raise OutOfRangeError(
            f"cross_entropy: label {outside[0]} is out of range for {classes} classes. "
            f"Number the classes from 0 to {classes - 1}, or give the model more outputs."
        )

"""Optimizers, with PyTorch's keywords and defaults."""

from dfpy.optim._adam import Adam
from dfpy.optim._optimizer import Optimizer
from dfpy.optim._sgd import SGD

__all__ = ["SGD", "Adam", "Optimizer"]

"""Modules, layers and losses."""

from dfpy._tensor.state import buffer, parameter
from dfpy.nn._activations import ReLU, Sigmoid, Tanh
from dfpy.nn._containers import Residual, Sequential
from dfpy.nn._embedding import Embedding
from dfpy.nn._images import Conv2D, Flatten, MaxPool2D
from dfpy.nn._linear import Linear
from dfpy.nn._losses import cross_entropy, mse
from dfpy.nn._module import Module

__all__ = [
    "Conv2D",
    "Embedding",
    "Flatten",
    "Linear",
    "MaxPool2D",
    "Module",
    "ReLU",
    "Residual",
    "Sequential",
    "Sigmoid",
    "Tanh",
    "buffer",
    "cross_entropy",
    "mse",
    "parameter",
]

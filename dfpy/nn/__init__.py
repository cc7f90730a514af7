"""Modules, layers and losses."""

from dfpy._tensor.state import buffer, parameter
from dfpy.nn._activations import ReLU, Sigmoid, Tanh
from dfpy.nn._containers import Heads, Repeated, Residual, Sequential
from dfpy.nn._convolution import Conv1D, Conv2D, ConvTranspose2D
from dfpy.nn._embedding import Embedding
from dfpy.nn._images import (
    AvgPool2D,
    Flatten,
    GlobalAvgPool2D,
    GlobalMaxPool2D,
    GlobalMinPool2D,
    MaxPool2D,
    MinPool2D,
    Upsample,
)
from dfpy.nn._linear import Linear
from dfpy.nn._losses import cross_entropy, mse
from dfpy.nn._module import Module

__all__ = [
    "AvgPool2D",
    "Conv1D",
    "Conv2D",
    "ConvTranspose2D",
    "Embedding",
    "Flatten",
    "GlobalAvgPool2D",
    "GlobalMaxPool2D",
    "GlobalMinPool2D",
    "Heads",
    "Linear",
    "MaxPool2D",
    "MinPool2D",
    "Module",
    "ReLU",
    "Repeated",
    "Residual",
    "Sequential",
    "Sigmoid",
    "Tanh",
    "Upsample",
    "buffer",
    "cross_entropy",
    "mse",
    "parameter",
]

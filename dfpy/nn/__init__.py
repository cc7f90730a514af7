"""Modules, layers and losses."""

from dfpy._tensor.state import buffer, parameter
from dfpy.nn._activations import ReLU, Sigmoid, Tanh
from dfpy.nn._containers import Sequential
from dfpy.nn._linear import Linear
from dfpy.nn._losses import cross_entropy, mse
from dfpy.nn._module import Module

__all__ = [
    "Linear",
    "Module",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Tanh",
    "buffer",
    "cross_entropy",
    "mse",
    "parameter",
]

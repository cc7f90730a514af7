"""The static twin of each operation: its checks and its type. Importing registers them."""

from dfpy.mypy._rules import (
    activations,
    constructors,
    containers,
    convolution,
    indexing,
    layers,
    losses,
    norm_layers,
    normalizing,
    pieces,
    regular,
    sequences,
    taping,
    transforms,
    views,
    windows,
)

__all__ = [
    "activations",
    "constructors",
    "containers",
    "convolution",
    "indexing",
    "layers",
    "losses",
    "norm_layers",
    "normalizing",
    "pieces",
    "regular",
    "sequences",
    "taping",
    "transforms",
    "views",
    "windows",
]

"""The static twin of each operation: its checks and its type. Importing registers them."""

from dfpy.mypy._rules import (
    arithmetic,
    constructors,
    containers,
    convolution,
    indexing,
    layers,
    normalizing,
    pieces,
    reductions,
    sampling,
    special,
    taping,
    transforms,
    views,
    windows,
)

__all__ = [
    "arithmetic",
    "constructors",
    "containers",
    "convolution",
    "indexing",
    "layers",
    "normalizing",
    "pieces",
    "reductions",
    "sampling",
    "special",
    "taping",
    "transforms",
    "views",
    "windows",
]

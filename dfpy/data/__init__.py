"""Shuffled, typed batches from arrays."""

from dfpy.data._batches import Batches
from dfpy.data._columns import Batch, Column, column

__all__ = ["Batch", "Batches", "Column", "column"]

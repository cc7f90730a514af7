"""Checks for users' own operations and layers."""

from dfpy.testing._gradients import check_gradients

__all__ = ["check_gradients"]

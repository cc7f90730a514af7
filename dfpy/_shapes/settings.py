"""Limits on the settings of pointwise operations."""

from typing import Final

from dfpy._errors import ArgumentError

# The reflection formula's coefficients overflow near order 135, and each derivative adds one.
_MAX_POLYGAMMA_ORDER: Final = 100


def polygamma_order(order: object) -> int:
    if type(order) is not int or not 0 <= order <= _MAX_POLYGAMMA_ORDER:
        raise ArgumentError(
            f"polygamma: the order must be an int from 0 to {_MAX_POLYGAMMA_ORDER}, not {order!r}. "
            "Order 0 is digamma, and its integral is lgamma."
        )
    return order

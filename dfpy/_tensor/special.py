"""The error function and the gamma family."""

from typing import Self

import numpy as np

from dfpy._ops import pointwise
from dfpy._spec.settings import polygamma_order
from dfpy._tensor.core import Core
from dfpy._tensor.types import E, H, S


class Special(Core[S, H, E]):
    __slots__ = ()

    def erf(self) -> Self:
        """The error function."""
        return self._apply(pointwise.ERF)

    def lgamma(self) -> Self:
        """log |Γ(x)|; inf at 0 and at the negative integers."""
        return self._apply(pointwise.LGAMMA)

    def digamma(self) -> Self:
        """The derivative of `lgamma`; -inf at 0, and NaN at the negative integers."""
        return self._apply(pointwise.DIGAMMA)

    def polygamma(self, order: int | np.integer) -> Self:
        """The derivative of `digamma` of this order, from 0 to 100."""
        return self._apply(pointwise.polygamma(polygamma_order(order)))

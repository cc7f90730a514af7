"""Losses: the prediction comes first, and the result is a mean."""

from typing import Any, TypeVar

from dfpy._dtypes import I64
from dfpy._ops import softmax
from dfpy._ops.reductions import mean_squared_error
from dfpy._shapes import rules
from dfpy._tensor.core import tensor_argument
from dfpy._tensor.ranks import Tensor0D
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import E2, H2, NoneTape

S = TypeVar("S", bound=tuple[int, ...])


def mse(prediction: Tensor[S, H2, E2], target: Tensor[S, NoneTape, E2]) -> Tensor0D[H2, E2]:
    """The mean of the squared differences."""
    emit = tensor_argument("mse", prediction)._own("mse")
    predicted, wanted = prediction._floats("mse"), prediction._untaped("mse", target)
    shape = rules.same("mse", predicted.data.shape, wanted.data.shape)
    loss = mean_squared_error(emit, predicted, wanted, tuple(range(len(shape))))
    return prediction._pass_on("mse", loss)


def cross_entropy(
    logits: Tensor[Any, H2, E2], labels: Tensor[Any, NoneTape, I64]
) -> Tensor0D[H2, E2]:
    """The mean negative log-probability of the labelled classes.

    The classes are the last axis of `logits`, and `labels` has the other axes.
    """
    emit = tensor_argument("cross_entropy", logits)._own("cross_entropy")
    scores, classes = logits._floats("cross_entropy"), logits._untaped("cross_entropy", labels, I64)
    rules.cross_entropy(scores.data.shape, classes.data.shape)
    return logits._pass_on("cross_entropy", softmax.cross_entropy(emit, scores, classes))

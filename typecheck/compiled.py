"""A jitted function is checked like the function itself."""

from typing import Literal, TypeVar

import dfpy as df
from dfpy import Tape, Tensor2D, nn

B = TypeVar("B", bound=df.Size)
H = TypeVar("H", bound=Tape)

layer = nn.Linear(3, 2)
model = df.jit(nn.Sequential(layer, nn.ReLU()))


@df.jit
def predict(x: Tensor2D[B, Literal[3], H]) -> Tensor2D[B, Literal[2], H]:
    return layer(x).tanh()


def bug_result_of_a_jitted_function() -> None:
    print(predict(Tensor2D.ones(5, 3)) + Tensor2D.ones(4, 2))  # error: shape ShapeError


def ok_result_of_a_jitted_function() -> None:
    print(predict(Tensor2D.ones(5, 3)) + Tensor2D.ones(5, 2))


def bug_input_of_a_jitted_model() -> None:
    model(Tensor2D.ones(5, 4))  # error: shape ShapeError


def ok_input_of_a_jitted_model() -> None:
    model(Tensor2D.ones(5, 3))


def bug_moved_by_a_jitted_function() -> None:
    x = Tensor2D.ones(5, 3).trace()
    y = predict(x)
    print(y, x.sum())  # error: use-after-move TapeMovedError


def ok_moved_by_a_jitted_function() -> None:
    x = Tensor2D.ones(5, 3).trace()
    y = predict(x.fork())
    print(y, x.sum())

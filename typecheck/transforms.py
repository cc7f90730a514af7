"""Derivatives of functions."""

# Only the plugin knows the sizes that are asserted here.
# pyright: reportAssertTypeFailure=false

from typing import Literal, NewType, TypeVar, assert_type

import dfpy as df
from dfpy import F64, NoneTape, OwnedTape, Tape, Tensor0D, Tensor1D, Tensor2D, Tensor3D, nn

Batch = NewType("Batch", int)
H = TypeVar("H", bound=Tape)
Three = Literal[3]

model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
x = Tensor1D.randn(3)


def energy(t: Tensor1D[Three, H]) -> Tensor0D[H]:
    return t.square().sum()


def ok_types() -> None:
    assert_type(df.grad(energy, x), Tensor1D[Three])
    assert_type(df.grad(energy, x.trace()), Tensor1D[Three, OwnedTape])
    assert_type(df.vjp(model, x, Tensor1D.ones(2)), Tensor1D[Three])
    assert_type(df.jvp(model, x.trace(), x), Tensor1D[Literal[2], OwnedTape])
    assert_type(df.jvp(lambda t: t.astype(F64), x, x), Tensor1D[Three, NoneTape, F64])
    assert_type(df.jacobian(model, x), Tensor2D[Literal[2], Three])
    assert_type(df.hessian(energy, x), Tensor2D[Three, Three])
    batch = Tensor2D.randn(Batch(5), 3)
    assert_type(df.jacobian(lambda t: model(t).sum(1), batch), Tensor3D[Batch, Batch, Three])
    assert_type(df.grad(lambda t: df.grad(lambda u: u.exp().sum(), t).sum(), x), Tensor1D[Three])


def force(t: Tensor1D[Three, H]) -> Tensor1D[Three, H]:
    return -df.grad(energy, t)


def bug_no_scalar() -> None:
    df.grad(model, x)  # error: shape ShapeError


def ok_no_scalar() -> None:
    df.grad(lambda t: model(t).sum(), x)


def bug_inside_a_lambda() -> None:
    df.grad(lambda t: (t * Tensor1D.ones(4)).sum(), x)  # error: shape ShapeError


def ok_inside_a_lambda() -> None:
    df.grad(lambda t: (t * Tensor1D.ones(3)).sum(), x)


def bug_wrong_point() -> None:
    df.jacobian(model, Tensor1D.ones(4))  # error: shape ShapeError


def ok_wrong_point() -> None:
    df.jacobian(model, Tensor1D.ones(3))


def bug_vector_on_the_wrong_side() -> None:
    df.vjp(model, x, x)  # error: shape ShapeError


def ok_vector_on_the_wrong_side() -> None:
    df.jvp(model, x, x)


def bug_too_many_axes() -> None:
    df.hessian(lambda t: t.sum(), df.Tensor4D.ones(1, 2, 3, 4))  # error: shape ShapeError


def ok_too_many_axes() -> None:
    df.hessian(lambda t: t.reshape(1, 2, 3).sum(), Tensor1D.ones(6))


def bug_integer_point() -> None:
    df.grad(lambda t: t.sum(), Tensor1D.ones(3, dtype=df.I64))  # error: dtype DTypeError


def ok_integer_point() -> None:
    df.grad(lambda t: t.sum(), Tensor1D.ones(3, dtype=F64))


def bug_tape_dropped() -> None:
    df.grad(lambda t: t.detach().sum(), x)  # error: tape OperandError


def ok_tape_dropped() -> None:
    df.grad(lambda t: (t * t.detach()).sum(), x)


def bug_moved_by_grad() -> None:
    t = x.trace()
    penalty = force(t).square().sum()
    print(energy(t) + penalty.ref)  # error: use-after-move TapeMovedError


def ok_moved_by_grad() -> None:
    t = x.trace()
    penalty = df.grad(energy, t.fork()).square().sum()
    print(energy(t) + penalty.ref)


def bug_moved_inside() -> None:
    df.grad(lambda t: t.sum() * t.max().ref, x)  # error: use-after-move TapeMovedError


def ok_moved_inside() -> None:
    df.grad(lambda t: t.fork().sum() * t.max().ref, x)


def bug_derivative_off_the_tape() -> None:
    t = x.trace().exp()
    print(t * df.grad(energy, t.ref))  # error: lost-gradient LostGradientError


def ok_derivative_off_the_tape() -> None:
    t = x.trace().exp()
    print(t * df.grad(energy, t.fork()).ref)

"""Shortcuts, repeats, heads, indexing, and converted copies of models."""

from typing import Generic, Literal, NewType, TypeVar, assert_type

import dfpy as df
from dfpy import Tensor2D, nn
from dfpy.nn import Heads, Repeated

Batch = NewType("Batch", int)
H = TypeVar("H", bound=df.Tape)
E = TypeVar("E", bound=df.Float)


def batch() -> Tensor2D[Batch, Literal[8]]:
    return Tensor2D.randn(Batch(5), 8)


def ok_shortcut_of_another_width() -> None:
    block = nn.Residual(nn.Linear(8, 4), shortcut=nn.Linear(8, 4, bias=False))
    nn.Linear(4, 1)(block(batch().trace())).sum().backward()


def bug_shortcut_of_another_width() -> None:
    block = nn.Residual(nn.Linear(8, 4), shortcut=nn.Linear(8, 3, bias=False))
    block(batch().trace())  # error: shape ShapeError


def ok_old_width_after_a_shortcut() -> None:
    for wanted in (True,):
        block = nn.Residual(nn.Linear(8, 4), shortcut=nn.Linear(8, 4) if wanted else None)
        nn.Linear(4, 1)(block(batch()))


def bug_old_width_after_a_shortcut() -> None:
    for wanted in (True,):
        block = nn.Residual(nn.Linear(8, 4), shortcut=nn.Linear(8, 4) if wanted else None)
        nn.Linear(8, 1)(block(batch()))  # error: shape ShapeError


def ok_repeating_a_layer_that_narrows() -> None:
    model = Repeated(lambda: nn.Sequential(nn.Linear(8, 8), nn.ReLU()), 3)
    model(batch().trace()).sum().backward()
    Repeated(lambda: nn.Linear(8, 4), 1)(batch())


def bug_repeating_a_layer_that_narrows() -> None:
    model = Repeated(lambda: nn.Linear(8, 4), 3)
    model(batch())  # error: shape ShapeError


def ok_width_after_any_number_of_repeats() -> None:
    depth = len("two")
    nn.Sequential(Repeated(lambda: nn.Linear(8, 8), depth), nn.Linear(8, 1))(batch())


def ok_repeating_an_instance() -> None:
    Repeated(nn.ReLU, 2)(batch())


def bug_repeating_an_instance() -> None:
    Repeated(nn.ReLU(), 2)  # error: arg-type OperandError


def ok_heads_swapped() -> None:
    model = nn.Sequential(nn.Linear(8, 6), Heads(nn.Linear(6, 3), nn.Linear(6, 1)))
    policy, value = model(batch().trace())
    loss = nn.mse(value, Tensor2D.zeros(Batch(5), 1))
    (policy.sum() + loss.ref).backward(wrt=model)


def bug_heads_swapped() -> None:
    model = nn.Sequential(nn.Linear(8, 6), Heads(nn.Linear(6, 3), nn.Linear(6, 1)))
    value, _ = model(batch().trace())
    nn.mse(value, Tensor2D.zeros(Batch(5), 1))  # error: shape ShapeError


def ok_head_of_another_width() -> None:
    Heads(nn.Linear(8, 3), nn.Linear(8, 1))(batch())


def bug_head_of_another_width() -> None:
    Heads(nn.Linear(8, 3), nn.Linear(3, 1))(batch())  # error: shape ShapeError


def ok_input_used_after_heads() -> None:
    x = batch().trace()
    Heads(nn.ReLU(), nn.Tanh())(x.fork())
    x.sum()


def bug_input_used_after_heads() -> None:
    x = batch().trace()
    Heads(nn.ReLU(), nn.Tanh())(x)
    x.sum()  # error: use-after-move TapeMovedError


def ok_wrong_layer_picked() -> None:
    model = nn.Sequential(nn.Linear(8, 6), nn.ReLU(), nn.Linear(6, 2))
    model[-1](model[:2](batch()))
    assert_type(len(model), int)


def bug_wrong_layer_picked() -> None:
    model = nn.Sequential(nn.Linear(8, 6), nn.ReLU(), nn.Linear(6, 2))
    model[0](model[:-1](batch()))  # error: shape ShapeError


def ok_layer_past_the_end() -> None:
    print(Repeated(lambda: nn.Linear(8, 8), 2)[1].weight)


def bug_layer_past_the_end() -> None:
    print(Repeated(lambda: nn.Linear(8, 8), 2)[2].weight)  # error: shape OutOfRangeError


def ok_single_data_into_a_converted_model() -> None:
    model = nn.Sequential(nn.Residual(nn.Linear(8, 8)), Repeated(lambda: nn.Linear(8, 8), 2))
    model.astype(df.F64)(batch().astype(df.F64))
    model.to("cpu").freeze()(batch())


def bug_single_data_into_a_converted_model() -> None:
    model = nn.Sequential(nn.Residual(nn.Linear(8, 8)), Repeated(lambda: nn.Linear(8, 8), 2))
    model.astype(df.F64)(batch())  # error: dtype DTypeError


class Single(nn.Module):
    def __init__(self) -> None:
        self.inner = nn.Linear(8, 8)

    def __call__(self, x: Tensor2D[Batch, Literal[8], H]) -> Tensor2D[Batch, Literal[8], H]:
        return self.inner(x)


class Either(nn.Module, Generic[E]):
    def __init__(self, dtype: type[E]) -> None:
        self.inner = nn.Linear(8, 8, dtype=dtype)

    def __call__(self, x: Tensor2D[Batch, Literal[8], H, E]) -> Tensor2D[Batch, Literal[8], H, E]:
        return self.inner(x)


def ok_converted_class_of_ones_own() -> None:
    x = batch().astype(df.F64)
    Either(df.F32).astype(df.F64)(x)
    assert_type(Single().astype(df.F64), nn.Module)(x)


def bug_converted_class_of_ones_own() -> None:
    Either(df.F32).astype(df.F64)(batch())  # error: arg-type DTypeError


def ok_integer_weights() -> None:
    nn.Linear(8, 8).astype(df.F16)


def bug_integer_weights() -> None:
    nn.Linear(8, 8).astype(df.I64)  # error: arg-type DTypeError

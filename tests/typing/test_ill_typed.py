"""Half-written and ill-typed code gets errors, and never crashes mypy."""

import random

import pytest

import dfpy as df
from dfpy import nn

HEADER = """\
from collections.abc import Callable
from typing import Any, Generic, Literal, NewType, Never, TypeVar, TypeVarTuple
import numpy as np
import dfpy as df
from dfpy import Tensor, Tensor0D, Tensor1D, Tensor2D, Tensor4D, nn

Batch = NewType("Batch", int)
N = TypeVar("N", bound=df.Size)
T = TypeVar("T", bound=Tensor[Any, df.Tape, Any])
Ts = TypeVarTuple("Ts")
Loop = df.Mul["Loop", Batch]
Early = df.Mul["Late", "Batch"]
Late = NewType("Late", int)
Nested = list["Nested"] | df.Mul[Batch, Batch]

class Mine(Tensor2D[Literal[2], Literal[3]]): ...
class Net(nn.Sequential): ...
class Wide(nn.Linear[N, df.Mul[N, N]]):
    def __init__(self, n: N) -> None: ...
def sized(n: N, *more: N, x: Tensor1D[df.Mul[N, Literal[2]]], nested: Nested) -> df.Mul[N, N]: ...
"""
PARAMETERS = {
    "x": "Tensor2D[Literal[2], Literal[3], df.OwnedTape]",
    "images": "Tensor4D[Batch, Literal[1], N, Early]",
    "scalar": "Tensor0D[df.NoneTape, df.I64]",
    "base": "Tensor[tuple[int, ...]]",
    "rank5": "Tensor[tuple[Batch, Batch, Batch, Batch, Batch]]",
    "variadic": "Tensor[tuple[*Ts]]",
    "generic": "T",
    "mine": "Mine",
    "either": "Tensor1D[Literal[0]] | Tensor2D[Literal[-1], Literal['a']] | None",
    "broken": "Tensor2D[df.Mul[int], df.Mul[str, Loop], int, str, Missing]",
    "unbound": "Tensor1D[df.Mul, df.Tape, Any]",
    "never": "Never",
    "anything": "Any",
    "n": "N",
    "sizes": "tuple[int, ...]",
    "options": "dict[str, Any]",
    "kind": "type[Tensor1D[N]]",
    "net": "Net",
    "conv": "nn.Conv2D[Literal[0], int, str, tuple[()], Literal['no'], Literal[-1], Any]",
    "pool": "nn.MaxPool2D[tuple[int, ...], Literal[0], tuple[N, N, N]]",
    "odd": "nn.Sequential[int, None, Callable[..., None], *tuple[nn.Residual[Net], ...]]",
}
VALUES = [
    *PARAMETERS,
    *("0", "1", "-1", "2", "True", "2.5", "None", "...", "'same'", "missing", "df.F64", "int"),
    *("()", "(1, n)", "[]", "[x, 1]", "[[1], 2]", "(*sizes, 1)", "[*anything]", "lambda t: t"),
    *(
        "1 // 0",
        "2 ** -1",
        "9 ** 99",
        "n * 0",
        "n - n",
        "n ** 2",
        "2 ** n",
        "n % 2",
        "-n",
        "n // n",
    ),
    *("x.shape", "x.ref", "np.ones(3)", "nn.ReLU()", "nn.Linear", "(t for t in [x])", "slice(1)"),
]
KEYWORDS = [
    *("axis", "keepdims", "shape", "dtype", "on", "wrt", "size", "other", "value", "stride"),
    *("padding", "groups", "bias", "x", "n", "nonsense"),
]
METHODS = [name for name in dir(df.Tensor2D) if not name.startswith("_")]
FUNCTIONS = [
    *(f"df.{name}" for name in df.__all__ if name[0].islower()),
    *(f"nn.{name}" for name in nn.__all__),
    *(
        f"{kind}.{name}"
        for kind in ("Tensor2D", "Mine", "kind")
        for name in ("new", "full", "rand", "randint")
    ),
    *("Tensor2D.sum", "Tensor.reshape", "nn.Linear.__call__", "nn.Linear[N, N]", "Wide", "sized"),
    *("net", "conv", "pool", "odd", "nn.Linear(3, n)", "nn.Flatten()", "nn.Embedding(n, 2)"),
]


def expression(rng, depth=0):
    def value():
        return (
            expression(rng, depth + 1) if depth < 2 and rng.random() < 0.15 else rng.choice(VALUES)
        )

    tensor = rng.choice(list(PARAMETERS)[:13])
    arguments = [
        rng.choice(["", "", "", "", "*"]) + f"({value()})" for _ in range(rng.randrange(4))
    ]
    arguments += [f"{word}={value()}" for word in rng.sample(KEYWORDS, rng.choice([0, 0, 1, 2]))]
    call = f"({', '.join(arguments + ['**options'] * (rng.random() < 0.1))})"
    return rng.choice(
        [
            f"{tensor}.{rng.choice(METHODS)}{call}",
            f"{tensor}.{rng.choice(METHODS)}{call}",
            f"{rng.choice(FUNCTIONS)}{call}",
            f"{rng.choice(FUNCTIONS)}{call}({tensor})",
            f"(({value()}) {rng.choice(['+', '@', '/', '**'])} {tensor}).T",
            f"({tensor} {rng.choice(['-', '@', '*'])} ({value()})).shape",
            f"{tensor}[({value()}):, ({value()})]",
        ]
    )


@pytest.mark.parametrize("count", [2000, pytest.param(12_000, marks=pytest.mark.slow)])
def test_random_nonsense(count, mypy):
    rng = random.Random(count)
    signature = ", ".join(f"{name}: {annotation}" for name, annotation in PARAMETERS.items())
    functions = [
        f"def f{number}({signature}) -> None:\n"
        + "".join(f"    {rng.choice(['', 'y = '])}{expression(rng)}\n" for _ in range(4))
        for number in range(count // 4)
    ]
    messages = mypy.check(HEADER + "".join(functions), "nonsense.py")
    codes = {message.code for message in messages}
    assert {"shape", "dtype", "tape", "arg-type", "use-after-move"} <= codes
    assert max(message.line for message in messages) > count

"""Moves through users' own functions, layers and attributes."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import dfpy as df
from dfpy import OwnedTape, Tape, Tensor, Tensor0D, Tensor2D, nn

Hidden = Tensor2D[Literal[2], Literal[3], OwnedTape]

encoder = nn.Linear(4, 3)


def hidden() -> Hidden:
    return encoder(Tensor2D.randn(2, 4).trace())


H = TypeVar("H", bound=Tape)
T = TypeVar("T", bound=Tensor[Any, Tape, Any])
Real = TypeVar("Real", df.F32, df.F64)


def swish(x: T) -> T:
    return x.sigmoid() * x.ref


def differentiate(loss: Tensor0D[OwnedTape]) -> df.Gradients:
    return loss.backward()


async def encode_later(h: Hidden) -> Hidden:
    await asyncio.sleep(0)
    return h.relu()


class Block(nn.Module):
    def __init__(self) -> None:
        self.inner = nn.Linear(3, 3)

    def __call__(
        self, x: Tensor2D[Literal[2], Literal[3], H]
    ) -> Tensor2D[Literal[2], Literal[3], H]:
        return self.inner(x).relu() + x.ref


@dataclass
class Memory:
    h: Hidden

    def reset(self) -> None:
        self.h = hidden()

    @property
    def branch(self) -> Hidden:
        return self.h.fork()


class Outputs(NamedTuple):
    mean: Hidden
    spread: Hidden


def bug_own_function() -> None:
    h = hidden()
    out = swish(h)
    print(h + out.ref)  # error: use-after-move TapeMovedError


def ok_own_function() -> None:
    h = hidden()
    out = swish(h)
    print(out + h.ref)


def bug_keyword_argument() -> None:
    h = hidden()
    first = swish(x=h)
    print(first + swish(x=h).ref)  # error: use-after-move TapeMovedError


def ok_keyword_argument() -> None:
    h = hidden()
    first = swish(x=h.fork())
    print(first + swish(x=h).ref)


def bug_own_layer() -> None:
    block, h = Block(), hidden()
    first = block(h)
    print(first + block(h).ref)  # error: use-after-move TapeMovedError


def ok_own_layer() -> None:
    block, h = Block(), hidden()
    first = block(h.fork())
    print(first + block(h).ref)


def bug_function_that_calls_backward() -> None:
    loss = hidden().sum()
    print(differentiate(loss))
    print(differentiate(loss))  # error: use-after-move TapeMovedError


def ok_function_that_calls_backward() -> None:
    loss = hidden().sum()
    print(differentiate(loss))
    print(loss.item())


def bug_generic_in_the_tape() -> None:
    def spread(x: Tensor2D[Any, Any, H]) -> Tensor0D[H]:
        top = x.max()
        return top - x.min().ref  # error: use-after-move TapeMovedError

    spread(hidden()).backward()


def ok_generic_in_the_tape() -> None:
    def spread(x: Tensor2D[Any, Any, H]) -> Tensor0D[H]:
        top = x.fork().max()
        return top - x.min().ref

    spread(hidden()).backward()


def bug_generic_in_the_tensor() -> None:
    def mish(x: T) -> T:
        soft = (x.exp() + 1).log().tanh()
        return x * soft.ref  # error: use-after-move TapeMovedError

    print(mish(hidden()))


def ok_generic_in_the_tensor() -> None:
    def mish(x: T) -> T:
        soft = (x.exp() + 1).log().tanh()
        return soft * x.ref

    print(mish(hidden()))


def bug_restricted_type_variable() -> None:
    def energy(x: Tensor2D[Any, Any, OwnedTape, Real]) -> Tensor0D[OwnedTape, Real]:
        mean = x.mean()
        return x.square().mean() - mean.ref  # error: use-after-move TapeMovedError

    energy(hidden()).backward()


def ok_restricted_type_variable() -> None:
    def energy(x: Tensor2D[Any, Any, OwnedTape, Real]) -> Tensor0D[OwnedTape, Real]:
        mean = x.fork().mean()
        return x.square().mean() - mean.ref

    energy(hidden()).backward()


def bug_callable_parameter() -> None:
    def twice(layer: Callable[[Hidden], Hidden], h: Hidden) -> Hidden:
        first = layer(h)
        return layer(h) + first.ref  # error: use-after-move TapeMovedError

    print(twice(swish, hidden()))


def ok_callable_parameter() -> None:
    def twice(layer: Callable[[Hidden], Hidden], h: Hidden) -> Hidden:
        first = layer(h.fork())
        return layer(h) + first.ref

    print(twice(swish, hidden()))


def bug_lambda() -> None:
    def run(layer: Callable[[Hidden], Hidden]) -> None:
        print(layer(hidden()))

    run(lambda h: h + h.relu().ref)  # error: use-after-move TapeMovedError


def ok_lambda() -> None:
    def run(layer: Callable[[Hidden], Hidden]) -> None:
        print(layer(hidden()))

    run(lambda h: h.relu() + h.ref)


def bug_coroutine() -> None:
    async def step(h: Hidden) -> Hidden:
        out = await encode_later(h)
        return h + out.ref  # error: use-after-move TapeMovedError

    print(asyncio.run(step(hidden())))


def ok_coroutine() -> None:
    async def step(h: Hidden) -> Hidden:
        out = await encode_later(h)
        return out + h.ref

    print(asyncio.run(step(hidden())))


def bug_decorated_generator() -> None:
    @contextlib.contextmanager
    def activations(h: Hidden) -> Iterator[Hidden]:
        yield h.relu()
        print(h.max())  # error: use-after-move TapeMovedError

    with activations(hidden()) as out:
        print(out)


def ok_decorated_generator() -> None:
    @contextlib.contextmanager
    def activations(h: Hidden) -> Iterator[Hidden]:
        yield h.relu()
        print(h.detach().max())

    with activations(hidden()) as out:
        print(out)


def bug_attribute_of_self() -> None:
    class Cell:
        def __init__(self) -> None:
            self.h = hidden()

        def step(self) -> None:
            gate = self.h.sigmoid()
            self.h = self.h.tanh() * gate.ref  # error: use-after-move TapeMovedError

    Cell().step()


def ok_attribute_of_self() -> None:
    class Cell:
        def __init__(self) -> None:
            self.h = hidden()

        def step(self) -> None:
            gate = self.h.fork().sigmoid()
            self.h = self.h.tanh() * gate.ref

    Cell().step()


def bug_dataclass_field() -> None:
    memory = Memory(hidden())
    memory.h.sum().backward()
    memory.h.mean().backward()  # error: use-after-move TapeMovedError


def ok_dataclass_field() -> None:
    memory = Memory(hidden())
    memory.h.sum().backward()
    memory.reset()
    memory.h.mean().backward()


def bug_stored_alias() -> None:
    memory, h = Memory(hidden()), hidden()
    memory.h = h
    print(h.relu())
    print(memory.h.tanh())  # error: use-after-move TapeMovedError


def ok_stored_alias() -> None:
    memory, h = Memory(hidden()), hidden()
    memory.h = h.fork()
    print(h.relu())
    print(memory.h.tanh())


def bug_named_tuple_field() -> None:
    outputs = Outputs(hidden(), hidden())
    print(outputs.mean.relu())
    print(outputs.mean.tanh())  # error: use-after-move TapeMovedError


def ok_named_tuple_field() -> None:
    outputs = Outputs(hidden(), hidden())
    print(outputs.mean.relu())
    print(outputs.spread.tanh())


def log(name: str, x: Tensor[Any, Tape, Any]) -> None:
    print(name, x.shape, x.detach().abs().max().item())


def largest(x: Hidden) -> float:
    return float(x.numpy().max())


def traced_through(x: T) -> T:
    print(x.shape)
    return x


def side_branch(x: T) -> T:
    return x.fork().tanh()


def decay(on: Tensor[Any, H, Any]) -> Tensor0D[H]:
    return encoder.weight.trace(on=on).square().sum()


def product(left: Hidden, right: Hidden) -> Hidden:
    return left * right.ref


def ok_helpers_that_only_borrow() -> None:
    h = hidden()
    log("before", h)
    print(largest(h), traced_through(h), side_branch(h), decay(h), Memory(h))
    out = product(h.fork(), h)
    loss = (h + out.ref).sum()
    log("after", h)
    (decay(loss) + loss.ref).backward()


def ok_a_property_gives_a_new_branch() -> None:
    memory = Memory(hidden())
    print(memory.branch.relu() + memory.branch.tanh().ref)


def ok_assigned_under_another_name() -> None:
    memory = Memory(hidden())
    same = memory
    print(memory.h.relu())
    same.h = hidden()
    print(memory.h.relu())
    same.reset()
    print(memory.h.relu())


def ok_a_closure_assigns() -> None:
    h, memory = hidden(), Memory(hidden())

    def renew() -> None:
        nonlocal h
        h = memory.h = hidden()

    print(h.relu(), memory.h.relu())
    renew()
    print(h.fork().tanh(), memory.h.tanh())
    renew()
    print(h.tanh())


class Meter:
    total = 0.0

    def __add__(self, loss: Tensor0D[Tape]) -> "Meter":
        self.total += loss.item()
        return self


def ok_an_operator_that_only_reads() -> None:
    meter, loss = Meter(), hidden().sum()
    meter += loss
    print(meter + loss)
    loss.backward()


def ok_a_layer_named_backward() -> None:
    forward, backward, h = nn.Linear(3, 3), nn.Linear(3, 3), hidden()
    (backward(h.fork()) + forward(h).ref).sum().backward()


def ok_a_closure_runs_later() -> None:
    h = hidden()

    def finish() -> None:
        h.sum().backward()

    h = h.relu()
    finish()

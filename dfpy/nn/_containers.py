"""Modules made of other modules."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any, Generic, SupportsIndex, Unpack, overload

from typing_extensions import TypeVar, TypeVarTuple

from dfpy._errors import DfpyError, OperandError
from dfpy._ops.pointwise import ADD
from dfpy._spec.layers import no_such_layer
from dfpy._spec.settings import read_count
from dfpy._tensor.core import Core, tensor_argument
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import Size, SizeOf, Tape
from dfpy.nn._activations import ReLU
from dfpy.nn._images import MaxPool2D
from dfpy.nn._module import Module

Layers = TypeVarTuple("Layers", default=Unpack[tuple[Any, ...]])
Layer = TypeVar("Layer", default=Any)
Shortcut = TypeVar("Shortcut", default=None)
Count = TypeVar("Count", bound=Size, default=Any)
T = TypeVar("T", bound=Tensor[Any, Tape, Any])


class _Numbered(Module, Generic[*Layers]):
    """Layers that are named by position alone: "0.weight"."""

    layers: tuple[*Layers]
    """The layers, in order."""

    def __init__(self, *layers: *Layers) -> None:
        given: tuple[object, ...] = layers
        for position, layer in enumerate(given):
            check_layer(f"{type(self).__name__}: layer {position}", layer)
        self.layers = layers

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.layers))})"

    def _attributes(self) -> Iterable[tuple[object, object]]:
        others = [(name, item) for name, item in super()._attributes() if name != "layers"]
        layers: tuple[object, ...] = self.layers
        return [*enumerate(layers), *others]

    def _name_the_layer(self, position: int, error: BaseException) -> None:
        if isinstance(error, DfpyError):
            error.args = (f"layer {position} of {type(self).__name__}: {error}",)


class Sequential(_Numbered[*Layers]):
    """Calls each layer on the result of the one before. A layer is a module or any function.

    With the plugin, mypy follows the input's type through every layer.
    """

    def __call__(self, x: Tensor[Any, Tape, Any], /) -> Any:
        layers: tuple[Any, ...] = self.layers
        moved_by = x._moved_by if isinstance(x, Core) else None
        result = x
        for position in _running_order(*map(type, layers)):
            try:
                result = layers[position](result)
            except BaseException as error:
                if moved_by is not None:
                    x._moved_by = moved_by  # a call that raises moves nothing
                self._name_the_layer(position, error)
                raise
        return result

    def __len__(self) -> int:
        return len(self.layers)

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        """A layer; or, for a slice, a `Sequential` that shares those layers."""
        layers: tuple[Any, ...] = self.layers
        try:
            return Sequential(*layers[index]) if isinstance(index, slice) else layers[index]
        except IndexError:
            raise no_such_layer(index, len(layers)) from None
        except (TypeError, ValueError):
            raise OperandError(
                f"index: cannot pick layers with {index!r:.60}. Use an integer or a slice."
            ) from None


@lru_cache(256)
def _running_order(*kinds: type) -> list[int]:
    """ReLU and max pooling commute, in values and gradients, and pooling first leaves less work."""
    order = list(range(len(kinds)))
    for at, pair in enumerate(pairwise(kinds)):
        if pair == (ReLU, MaxPool2D):
            order[at : at + 2] = at + 1, at
    return order


class Repeated(Sequential[*tuple[Layer, ...]], Generic[Layer, Count]):
    """A `Sequential` of `count` layers, each from its own call of `make_layer`."""

    def __init__(self, make_layer: Callable[[], Layer], /, count: SizeOf[Count]) -> None:
        if isinstance(make_layer, Module) or not callable(make_layer):
            raise OperandError(
                f"Repeated: got {make_layer!r:.60}. Pass a function that makes a layer, "
                "as in Repeated(lambda: nn.Linear(8, 8), 3)."
            )
        times = read_count("Repeated", "count", count, least=0)
        super().__init__(*[make_layer() for _ in range(times)])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.layers[0] if self.layers else ...!r}, {len(self)})"


class Heads(_Numbered[*Layers]):
    """Calls every layer on the one input. The results, a tuple, are branches of its tape."""

    def __call__(self, x: Tensor[Any, Tape, Any], /) -> tuple[Any, ...]:
        tensor_argument("Heads", x)._own("Heads")
        layers: tuple[Any, ...] = self.layers
        results = []
        for position, layer in enumerate(layers):
            try:
                results.append(layer(x.fork()))
            except DfpyError as error:
                self._name_the_layer(position, error)
                raise
        x._pass_on("Heads", x._value)
        return tuple(results)


class Residual(Module, Generic[Layer, Shortcut]):
    """`layer(x) + x`, or `layer(x) + shortcut(x)`.

    With a shortcut, state is named under `layer.` and `shortcut.`. Without, there is no prefix.
    """

    layer: Layer
    """The main branch."""
    shortcut: Shortcut
    """What the input passes through on the other branch, or `None`."""

    def __init__(
        self,
        layer: Layer,
        /,
        *,
        shortcut: Shortcut = None,  # type: ignore[assignment]
    ) -> None:
        check_layer("Residual: the layer", layer)
        if shortcut is not None:
            check_layer("Residual: the shortcut", shortcut)
        self.layer = layer
        self.shortcut = shortcut

    @overload
    def __call__(self: Residual[Any, None], x: T, /) -> T: ...
    @overload
    def __call__(self, x: Tensor[Any, Tape, Any], /) -> Any: ...
    def __call__(self, x: Tensor[Any, Tape, Any], /) -> Any:
        tensor_argument("Residual", x)._own("Residual")
        result = _branch("layer", self.layer, x)
        other = x if self.shortcut is None else _branch("shortcut", self.shortcut, x)
        addend = result._alike("Residual", other, borrowed=True)
        return x._pass_on("Residual", result._own("Residual")(ADD, result._value, addend))

    def __repr__(self) -> str:
        shortcut = "" if self.shortcut is None else f", shortcut={self.shortcut!r}"
        return f"{type(self).__name__}({self.layer!r}{shortcut})"

    def _attributes(self) -> Iterable[tuple[object, object]]:
        if self.shortcut is not None:
            return super()._attributes()
        return [(None if name == "layer" else name, item) for name, item in super()._attributes()]


def _branch(role: str, layer: Any, x: Tensor[Any, Tape, Any]) -> Core[Any, Any, Any]:
    result = tensor_argument("Residual", layer(x.fork()))
    if result._tape is not x._tape:
        raise OperandError(f"Residual: the {role} must pass its input's tape on to its result.")
    return result


def check_layer(subject: str, layer: object) -> None:
    if isinstance(layer, type):
        raise OperandError(f"{subject} is a class. Make an instance: {layer.__name__}(...).")
    if not callable(layer):
        raise OperandError(
            f"{subject} is {layer!r:.60}. Pass a module or a function, each as its own argument."
        )

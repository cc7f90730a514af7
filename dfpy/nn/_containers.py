"""Modules made of other modules."""

from collections.abc import Iterable
from typing import Any, Generic, Unpack, cast

from typing_extensions import TypeVar, TypeVarTuple

from dfpy._errors import DfpyError, OperandError
from dfpy._ops.pointwise import ADD
from dfpy._tensor.core import Core, tensor_argument
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import Tape
from dfpy.nn._module import Module

Layers = TypeVarTuple("Layers", default=Unpack[tuple[Any, ...]])
Layer = TypeVar("Layer", default=Any)
T = TypeVar("T", bound=Tensor[Any, Tape, Any])


class Sequential(Module, Generic[*Layers]):
    """Calls each layer on the result of the one before. A layer is a module or any function.

    With the plugin, mypy follows the input's type through every layer.
    """

    layers: tuple[*Layers]

    def __init__(self, *layers: *Layers) -> None:
        given: tuple[object, ...] = layers
        for position, layer in enumerate(given):
            _check_layer(f"Sequential: layer {position}", layer)
        self.layers = layers

    def __call__(self, x: Tensor[Any, Tape, Any]) -> Any:
        layers: tuple[Any, ...] = self.layers
        moved_by = x._moved_by if isinstance(x, Core) else None
        result = x
        for position, layer in enumerate(layers):
            try:
                result = layer(result)
            except BaseException as error:
                if moved_by is not None:
                    x._moved_by = moved_by  # a call that raises moves nothing
                if isinstance(error, DfpyError):
                    error.args = (f"layer {position} of Sequential: {error}",)
                raise
        return result

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.layers))})"

    def _attributes(self) -> Iterable[tuple[object, object]]:
        # The layers are named by position alone: "0.weight".
        others = [(name, item) for name, item in super()._attributes() if name != "layers"]
        layers: tuple[object, ...] = self.layers
        return [*enumerate(layers), *others]


class Residual(Module, Generic[Layer]):
    """`layer(x) + x`. The layer's state keeps its own names, with no prefix."""

    def __init__(self, layer: Layer) -> None:
        _check_layer("Residual: the layer", layer)
        self.layer = layer

    def __call__(self, x: T) -> T:
        tensor_argument("Residual", x)._own("Residual")
        layer: Any = self.layer
        result = tensor_argument("Residual", layer(x.fork()))
        emit = result._own("Residual")
        shortcut = result._alike("Residual", x.ref)
        if result._tape is not x._tape:
            raise OperandError("Residual: the layer must pass its input's tape on to its result.")
        return cast("T", x._pass_on("Residual", emit(ADD, result._value, shortcut)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.layer!r})"

    def _attributes(self) -> Iterable[tuple[object, object]]:
        return [(None if name == "layer" else name, item) for name, item in super()._attributes()]


def _check_layer(subject: str, layer: object) -> None:
    if isinstance(layer, type):
        raise OperandError(f"{subject} is a class. Make an instance: {layer.__name__}(...).")
    if not callable(layer):
        raise OperandError(
            f"{subject} is {layer!r:.60}. Pass a module or a function, each as its own argument."
        )

"""Modules made of other modules."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVarTuple

from dfpy._errors import DfpyError, OperandError
from dfpy._tensor.core import Core
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import Tape
from dfpy.nn._module import Module

Layers = TypeVarTuple("Layers")


class Sequential(Module, Generic[*Layers]):
    """Calls each layer on the result of the one before. A layer is a module or any function.

    With the plugin, mypy follows the input's type through every layer.
    """

    layers: tuple[*Layers]

    def __init__(self, *layers: *Layers) -> None:
        given: tuple[object, ...] = layers
        for position, layer in enumerate(given):
            if isinstance(layer, type):
                mend = f"Make an instance: {layer.__name__}(...)."
            elif not callable(layer):
                mend = "Pass modules or functions, each as its own argument."
            else:
                continue
            raise OperandError(f"Sequential: layer {position} is {layer!r:.60}. {mend}")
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

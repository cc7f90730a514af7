"""Writes any scalar expression in ONNX, and the forms for those that ONNX has by name."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Final, TypeAlias

from dfpy._autodiff.builder import Builder, NoFormError, Wire
from dfpy._devices.interface import StorageType
from dfpy._dtypes import F32, F64, computing_type
from dfpy._expressions.functions.registry import ONNX
from dfpy._expressions.machine import DOUBLE, SINGLE
from dfpy._expressions.nodes import PREDICATES, Expr
from dfpy._expressions.onnx import in_operators
from dfpy._expressions.program import Program
from dfpy._ops import forms

# Of the builder and the operands. `None` leaves this case to the expression.
Form: TypeAlias = Callable[..., Wire | None]

_PRIMITIVES: Final = {
    **{name: name.title() for name in ("add", "abs", "sqrt", "floor", "ceil", "less", "equal")},
    **{name: name.title() for name in ("and", "or", "xor", "not")},
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "rint": "Round",
    "less_equal": "LessOrEqual",
}


def operator(name: str) -> Form:
    return lambda graph, *operands: graph.node(name, *operands)


def with_alpha(name: str) -> Form:
    """The attribute is a float32, which would cost an F64 result its precision."""
    return lambda graph, x, alpha: (
        None if x.dtype == F64._numpy else graph.node(name, x, alpha=float(alpha))
    )


def tanh_gelu(graph: Builder, x: Wire) -> Wire | None:
    """ONNX defines it with float32 constants."""
    return None if x.dtype == F64._numpy else graph.node("Gelu", x, approximate="tanh")


def clip(graph: Builder, x: Wire, low: Wire | float, high: Wire | float) -> Wire | None:
    are_numbers = all(isinstance(limit, float | int) and limit == limit for limit in (low, high))
    return graph.node("Clip", x, low, high) if are_numbers and x.dtype.kind == "f" else None


def render(graph: Builder, value: Expr, operands: dict[int, Any]) -> Wire:
    """`operands` has a wire or a number for each input's position."""
    wires = {at: each for at, each in operands.items() if not isinstance(each, float | int)}
    like = min(wires.values(), key=lambda wire: wire.dtype == forms.MASK)
    renderer = _Renderer(graph, computing_type(like.dtype))
    program = Program(in_operators(value, renderer.form))
    given = [
        forms.widened(graph, wires[at]) if at in wires else renderer.constant(operands[at], False)
        for at in program.reads
    ]
    (result,) = program.evaluate(given, renderer)
    if wires.keys().isdisjoint(program.reads):
        result = graph.node("Expand", result, like.shape)
    return result if result.dtype == forms.MASK else graph.cast(result, like.dtype)


class _Renderer:
    supplied: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, graph: Builder, dtype: StorageType) -> None:
        self._graph, self._dtype = graph, dtype
        self.form = SINGLE if dtype == F32._numpy else DOUBLE

    def constant(self, number: float, is_wide: bool) -> Wire:
        return self._graph.constant(number, F64._numpy if is_wide else self._dtype)

    def rarely(self, condition: Wire, rare: Callable[[], Wire], usual: Wire) -> Wire:
        return forms.where(self._graph, condition, rare(), usual)

    def call(self, operation: str, arguments: Sequence[Wire]) -> Wire:
        graph = self._graph
        if operation in ("less", "less_equal") and arguments[0].dtype == forms.MASK:
            arguments = [graph.cast(each, forms.INDEX) for each in arguments]
        if operation in _PRIMITIVES:
            gives = forms.MASK if operation in PREDICATES else None
            return graph.node(_PRIMITIVES[operation], *arguments, gives=gives)
        if operation.startswith(ONNX):
            return graph.node(operation.removeprefix(ONNX), *arguments)
        match operation:
            case "where":
                return forms.where(graph, *arguments)
            case "not_equal":
                return graph.node("Not", forms.equal(graph, *arguments))
            case "multiply_add":
                return graph.node("Add", graph.node("Mul", *arguments[:2]), arguments[2])
            case "widen" | "narrow":
                return graph.cast(arguments[0], F64._numpy if operation == "widen" else self._dtype)
        raise NoFormError  # a body that works on a float's bits, or needs a fused multiply-add

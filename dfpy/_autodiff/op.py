"""What the engine asks of an operation, and the two ways to run one without a tape."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from dfpy._autodiff.builder import Builder, NoFormError, Wire
from dfpy._autodiff.nodes import Computed, Node, View
from dfpy._autodiff.value import Operand, Value
from dfpy._devices.interface import Array, Backend, Index, Shape


class Emit(Protocol):
    """Runs an operation. Rules are written with it, so a recorded rule can be differentiated."""

    def __call__(self, op: "Op", /, *operands: Operand) -> Value: ...


class Part(NamedTuple):
    """A gradient that is zero outside one part of its tensor.

    The sweep gathers these and fills the whole once, or a loop over rows would be quadratic.
    """

    whole: Shape
    where: Index
    value: Value


class Op(ABC):
    """An operation with one result, and the rule that sends a gradient back through it."""

    name: str
    is_view: ClassVar[bool] = False  # a view has one operand, and its rule saves nothing
    is_pointwise: ClassVar[bool] = False
    destination: Backend | None = None  # the result's device, if it is not the operands'

    @abstractmethod
    def forward(self, device: Backend, operands: Sequence[Any]) -> Array:
        """Compute from the operands' arrays and numbers."""

    def save(self, operands: Sequence[Operand], result: Value) -> Any:
        """What `backward` will need. The tape keeps nothing else alive."""
        return None

    @abstractmethod
    def backward(
        self, emit: Emit, upstream: Value, saved: Any, wanted: tuple[bool, ...]
    ) -> Sequence[Value | Part | None]:
        """The gradient of each operand that is wanted."""

    def to_onnx(self, graph: Builder, operands: Sequence[Any]) -> Wire:
        """What `forward` does, as ONNX nodes, from the operands' wires and numbers."""
        raise NoFormError


def as_constant(op: Op, /, *operands: Operand) -> Value:
    """Run `op`, giving a result that no gradient flows through."""
    device, arrays = operands[0].device, []
    for each in operands:  # quicker than a comprehension before Python 3.12, here as elsewhere
        arrays.append(each.data)
    return Value(op.forward(device, arrays), op.destination or device)


def off_tape(op: Op, /, *operands: Operand) -> Value:
    """Run `op`, noting on the result what a tape must know if it ever meets it."""
    device, arrays, nodes = operands[0].device, [], []
    for each in operands:
        arrays.append(each.data)
        if each.node is not None:
            nodes.append(each.node)
    data, node = op.forward(device, arrays), None
    if data.dtype.kind == "f":
        node = Node() if not nodes else View(op, nodes[0]) if op.is_view else Computed(nodes)
    return Value(data, op.destination or device, node)

"""Describes an operator or call by what it does to each operand."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from mypy import nodes
from mypy.types import Type

from dfpy.mypy._flow import table, typed
from dfpy.mypy._flow.callees import Callee, layer_computes, takes_tape
from dfpy.mypy._flow.places import Place
from dfpy.mypy._internals import CheckedModule


class Operand(NamedTuple):
    expression: nodes.Expression
    place: Place
    type: Type | None
    keyword: str | None = None


class Kind(Enum):
    COMPUTES = auto()
    VIEW = auto()
    OPAQUE = auto()  # a constant, or the result of code that is not dfpy's


@dataclass(frozen=True)
class Operation:
    name: str
    kind: Kind
    taken: Operand | None = None  # its tape moves
    lender: Operand | None = None  # the result is a side branch on its tape
    inputs: Sequence[Operand] = ()  # gradient must flow to these
    method: str = ""  # the name again, if it is a tensor's method and not, say, a layer so named


def operator(symbol: str, operands: Sequence[Operand]) -> Operation:
    # With a number on the left, the tensor on the right is the owner.
    owner = next((each for each in operands if typed.is_tensor(each.type)), None)
    taken = owner if owner and typed.is_taped_tensor(owner.type) else None
    return Operation(symbol, Kind.COMPUTES if owner else Kind.OPAQUE, taken, inputs=operands)


def tensor_method(name: str, receiver: Operand, arguments: Sequence[Operand]) -> Operation:
    is_private = name.startswith("_") and not name.endswith("__")
    is_refused = name in ("trace", "put_tape") and typed.is_taped_tensor(receiver.type)
    if name in table.CONSTANT or is_private or is_refused:
        return Operation(name, Kind.OPAQUE)
    kind = Kind.VIEW if name in table.VIEWS else Kind.COMPUTES
    if name == "fork":
        return Operation(name, kind, lender=receiver, inputs=[receiver])
    operands = [receiver] if name in table.BORROWS_ARGUMENTS else [receiver, *arguments]
    inputs = _not_borrowed(operands)
    if typed.is_taped_tensor(receiver.type):
        return Operation(name, kind, receiver, inputs=inputs, method=name)
    tape = next((each for each in inputs if typed.is_split_tape(each.type)), None)
    return Operation(name, kind, tape, _lender(arguments), inputs, method=name)


def call(
    module: CheckedModule,
    label: str,
    callee: Callee,
    arguments: Sequence[Operand],
    result: Type | None,
) -> Operation:
    """A call of anything but a tensor's method. Like an operation, it moves at most one tape."""
    if symbol := table.BUILTIN_OPERATORS.get(callee.fullname):
        return operator(symbol, arguments)
    name = callee.fullname.rpartition(".")[2]
    if callee.is_builtin or (callee.is_dfpy and name in table.BORROWING_MEMBERS):
        return Operation(label, Kind.OPAQUE)

    inputs = _not_borrowed(arguments)
    owners = [
        each
        for position, each in enumerate(arguments)
        if each in inputs
        and (typed.is_taped_tensor(each.type) or typed.is_split_tape(each.type))
        and (callee.is_dfpy or takes_tape(module, callee, position, each.keyword))
    ]
    taken = owners[0] if owners and typed.carries_tape(result) else None

    if callee.instance is not None and (callee.is_dfpy or taken is None):
        kind = Kind.COMPUTES if layer_computes(callee.instance) else Kind.OPAQUE
        # A user's layer may do anything with its further arguments.
        return Operation(label, kind, taken, inputs=inputs if callee.is_dfpy else inputs[:1])
    if not callee.is_dfpy:
        return Operation(label, Kind.OPAQUE, taken)
    kind = Kind.VIEW if name in table.VIEWS else Kind.COMPUTES
    return Operation(label, kind, taken, _lender(arguments), inputs)


def _not_borrowed(operands: Sequence[Operand]) -> list[Operand]:
    return [each for each in operands if each.keyword not in table.BORROWED_KEYWORDS]


def _lender(arguments: Sequence[Operand]) -> Operand | None:
    return next((each for each in arguments if each.keyword == "on"), None)

"""Sends a gradient back through a run of pointwise operations in one pass over memory."""

from collections.abc import Container, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, cast

from dfpy._autodiff.nodes import Node
from dfpy._autodiff.tape import Record
from dfpy._autodiff.value import Operand, Value
from dfpy._expressions.nodes import Expr, substitute
from dfpy._expressions.program import Program
from dfpy._ops.elementwise import Elementwise

# An operation, then by number: its result, its wanted operands, and what it saved.
_Link: TypeAlias = tuple[Elementwise, int, tuple[int | None, ...], tuple[int | None, ...]]


class _Pass(NamedTuple):
    program: Program | None
    outputs: dict[int, int | None]  # by node, its gradient's output; `None` for the upstream one


def pull_back_run(
    run: Sequence[Record], upstream: Value, needed: Container[Node | None]
) -> tuple[list[Node | None], list[Value | None]]:
    """The nodes that enter `run`, which is newest first, and the gradient of each `needed` one."""
    nodes: dict[Any, int] = {}
    values: dict[Operand, int] = {upstream: 0}
    links = [
        (
            cast("Elementwise", op),
            _number(nodes, result),
            tuple([_number(nodes, node) if node in needed else None for node in operands]),
            tuple([value and _number(values, value) for value in saved]),
        )
        for op, result, operands, saved in run
    ]
    program, outputs = _pass(*links)
    given, device, like = list(values), upstream.device, upstream.data
    arrays: Sequence[Any] = ()
    if program is not None:
        arrays = device.map(
            program, [given[at].data for at in program.reads], like.shape, like.dtype
        )
    found = {
        number: upstream if at is None else Value(arrays[at], device)
        for number, at in outputs.items()
    }
    inner = {record[1] for record in run}
    entering = list({node: None for record in run for node in record[2] if node not in inner})
    return entering, [found.get(nodes.get(node, -1)) for node in entering]


def _number(numbered: dict[Any, int], item: object) -> int:
    return numbered.setdefault(item, len(numbered))


@lru_cache(1024)
def _pass(*links: _Link) -> _Pass:
    upstream = Expr("input", number=0)
    gradients = {0: upstream}
    for op, result, operands, saved in links:
        known = [None if at is None else Expr("input", number=at) for at in saved]
        known[-2] = gradients.pop(result)
        given = {at: each for at, each in zip(op.saved_positions, known) if each is not None}
        for node, rule in zip(operands, op.gradients):
            if node is not None:
                (share,) = substitute([rule], given)
                gradients[node] = gradients[node] + share if node in gradients else share
    computed = {each.text: each for each in gradients.values() if each is not upstream}
    places = {text: place for place, text in enumerate(computed)}
    return _Pass(
        Program(*computed.values(), also_reads=[0]) if computed else None,
        {node: places.get(each.text) for node, each in gradients.items()},
    )

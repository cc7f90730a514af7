"""The reverse pass."""

from collections.abc import Callable, Collection, Iterable
from itertools import repeat
from typing import Final, TypeAlias

from dfpy._autodiff.anomaly import check_gradient, is_watching
from dfpy._autodiff.nodes import Node
from dfpy._autodiff.op import Emit, Part
from dfpy._autodiff.tape import Record
from dfpy._autodiff.value import Value

# Adds a gradient, or the parts of one, to what a node has so far.
Accumulate: TypeAlias = Callable[[Emit, Value | None, Value | list[Part]], Value]

_NOTHING: Final[Iterable[Value | Part | None]] = repeat(None)


def sweep(
    records: list[Record],
    loss: Node,
    seed: Value,
    kept: Collection[Node],
    emit: Emit,
    accumulate: Accumulate,
) -> dict[Node, Value | None]:
    """Send `seed` from `loss` back to the `kept` nodes, doing no work for any other.

    The result has each kept node that reached the loss, and `None` for each other leaf that did.
    `records` is emptied on the way, which frees what they saved as early as can be.
    """
    needed: set[Node | None] = set(kept)
    for _, result, operands, _ in records:
        if not needed.isdisjoint(operands):
            needed.add(result)

    gradients: dict[Node, Value | None] = {loss: seed if loss in needed else None}
    parts: dict[Node, list[Part]] = {}

    is_needed, is_checked = needed.__contains__, is_watching()
    while records:
        op, result, operands, saved = records.pop()
        if result not in gradients:
            continue
        if result in parts:
            gradients[result] = accumulate(emit, gradients[result], parts.pop(result))
        upstream = gradients[result] if result in kept else gradients.pop(result)
        wanted = tuple(map(is_needed, operands))
        shares = _NOTHING
        if upstream is not None and True in wanted:
            shares = op.backward(emit, upstream, saved, wanted)
        upstream = saved = None
        for node, share in zip(operands, shares):
            if node is None:
                continue
            if type(share) is Value:
                if (earlier := gradients.get(node)) is not None:
                    share, earlier = accumulate(emit, earlier, share), None
                gradients[node] = share
                if is_checked:
                    check_gradient(op.name, result.site, share)
            else:
                gradients.setdefault(node, None)
                if type(share) is Part:
                    parts.setdefault(node, []).append(share)
        share = None
    for node, gathered in parts.items():
        gradients[node] = accumulate(emit, gradients[node], gathered)
    return gradients

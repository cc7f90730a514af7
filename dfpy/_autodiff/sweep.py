"""The reverse pass."""

from collections.abc import Collection

from dfpy._autodiff.nodes import Node
from dfpy._autodiff.op import Emit, Op
from dfpy._autodiff.tape import Record
from dfpy._autodiff.value import Value


def sweep(
    records: list[Record], loss: Node, seed: Value, kept: Collection[Node], emit: Emit, add: Op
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
    while records:
        op, result, operands, saved = records.pop()
        if result not in gradients:
            continue
        upstream = gradients[result] if result in kept else gradients.pop(result)
        wanted = tuple(map(needed.__contains__, operands))
        if upstream is not None and True in wanted:
            shares = op.backward(emit, upstream, saved, wanted)
        else:
            shares = [None] * len(operands)
        upstream = saved = None
        for node, share in zip(operands, shares):
            if node is not None:
                earlier = gradients.get(node)
                gradients[node] = (
                    emit(add, earlier, share) if earlier and share else earlier or share
                )
        shares, share, earlier = (), None, None
    return gradients

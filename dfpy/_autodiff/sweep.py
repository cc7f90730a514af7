"""The reverse pass."""

from collections.abc import Callable, Collection, Container, Iterable, Sequence
from itertools import repeat
from typing import Final, TypeAlias

from dfpy._autodiff.anomaly import check_gradient, is_watching
from dfpy._autodiff.nodes import Node
from dfpy._autodiff.op import Emit, Part
from dfpy._autodiff.tape import Record
from dfpy._autodiff.value import Value

# Adds a gradient, or the parts of one, to what a node has so far.
Accumulate: TypeAlias = Callable[[Emit, Value | None, Value | list[Part]], Value]
# Sends a gradient through several records at once. Gives what enters them, and the share of each.
PullBackRun: TypeAlias = Callable[
    [Sequence[Record], Value, Container[Node | None]],
    tuple[list[Node | None], list[Value | None]],
]

_NOTHING: Final[Iterable[Value | Part | None]] = repeat(None)
# From so many elements on, a pass over memory costs enough to be worth a kernel for the run.
RUNS_FROM: Final = 1 << 17
_MOST_VALUES: Final = 20  # the operands and results of a run, which bounds its kernel's arguments


def sweep(
    records: list[Record],
    loss: Node,
    seed: Value,
    kept: Collection[Node],
    emit: Emit,
    accumulate: Accumulate,
    pull_back_run: PullBackRun | None = None,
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
        shares = _NOTHING
        if upstream is not None:
            if (
                op.is_pointwise
                and upstream.data.size >= RUNS_FROM
                and upstream.data.dtype.itemsize > 2  # F16 is rounded after each operation
                and pull_back_run is not None
                and not is_checked
                and (run := _take_run(records, operands, needed, kept, gradients))
            ):
                run.insert(0, (op, result, operands, saved))
                operands, shares = pull_back_run(run, upstream, needed)
                run.clear()
            elif True in (wanted := tuple(map(is_needed, operands))):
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


def _take_run(
    records: list[Record],
    operands: list[Node | None],
    needed: Container[Node | None],
    kept: Container[Node],
    gradients: Container[Node],
) -> list[Record]:
    """Pop the pointwise records just before one with `operands`, if it alone leads to them."""
    run: list[Record] = []
    reached = [*operands]
    while records:
        op, result, operands, _ = records[-1]
        is_inner = result in needed and result not in kept and result not in gradients
        is_short = len(reached) + len(operands) + len(run) + 2 <= _MOST_VALUES
        if not (op.is_pointwise and result in reached and is_inner and is_short):
            break
        run.append(records.pop())
        reached += operands
    return run

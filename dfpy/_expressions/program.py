"""A pointwise kernel, before any device has rendered it."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar, final

from dfpy._expressions.nodes import EXACT, PREDICATES, Expr, in_order

T = TypeVar("T")


@final
class Program:
    """Expressions that are evaluated together, in one pass over their inputs.

    A device is given only the inputs that the expressions read: those at the positions in `reads`.
    """

    def __init__(self, *outputs: Expr, also_reads: Iterable[int] = ()) -> None:
        self.outputs = outputs
        self.steps = in_order(outputs)
        used = {int(step.number) for step in self.steps if step.operation == "input"}
        self.reads = tuple(sorted(used.union(also_reads)))
        self.text = f"{self.reads} -> {outputs}"
        self.gives_masks = outputs[0].operation in PREDICATES
        self.is_exact = all(step.operation in EXACT for step in self.steps)

    def evaluate(
        self,
        operands: Sequence[T],
        constant: Callable[[float], T],
        call: Callable[[str, Sequence[T]], T],
    ) -> list[T]:
        """Run the program on any kind of value: arrays, machine registers or source text."""
        given = dict(zip(self.reads, operands, strict=True))
        known: dict[str, T] = {}
        for step in self.steps:
            if step.operation == "input":
                known[step.text] = given[int(step.number)]
            elif step.operation == "constant":
                known[step.text] = constant(step.number)
            else:
                known[step.text] = call(step.operation, [known[a.text] for a in step.arguments])
        return [known[output.text] for output in self.outputs]

"""The shapes of derivatives."""

from collections.abc import Sequence

from dfpy._errors import ShapeError
from dfpy._shapes.axes import MAX_RANK
from dfpy._shapes.sizes import D, Dim, show


def check_one_output(operation: str, outputs: Sequence[Dim]) -> None:
    if outputs:
        raise ShapeError(
            f"{operation}: f must return a Tensor0D, and returned shape {show(outputs)}. "
            "Reduce it with .sum() or .mean(), or use df.jacobian or df.vjp."
        )


def jacobian(operation: str, outputs: tuple[D, ...], inputs: tuple[D, ...]) -> tuple[D, ...]:
    if len(outputs) + len(inputs) > MAX_RANK:
        raise ShapeError(
            f"{operation}: the result would have shape {show(outputs + inputs)}, and a tensor has "
            f"at most {MAX_RANK} axes. Flatten x and reshape it inside f, or use df.vjp or df.jvp."
        )
    return outputs + inputs

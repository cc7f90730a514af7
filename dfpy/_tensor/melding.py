"""Many tensors as one vector. With the plugin, mypy knows the results' ranks and sizes."""

from collections.abc import Sequence
from typing import Any

from dfpy._ops import indexing
from dfpy._spec import indexing as rules
from dfpy._spec.axes import read_sizes
from dfpy._tensor.core import tensor_argument
from dfpy._tensor.ranks import Tensor1D
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import E2, H2, NoneTape, Tape


def meld(first: Tensor[Any, H2, E2], /, *rest: Tensor[Any, NoneTape, E2]) -> Tensor1D[Any, H2, E2]:
    """Flatten tensors of any shapes into one vector. The first one's tape moves to the result."""
    emit = tensor_argument("meld", first)._own("meld")
    values = [first._value, *[first._untaped("meld", other) for other in rest]]
    return first._pass_on("meld", indexing.meld(emit, values))


def unmeld(vector: Tensor[Any, Tape, Any], /, shapes: Sequence[Sequence[int]]) -> tuple[Any, ...]:
    """Cut a vector into views of the given shapes. If it is taped, each is a branch of its tape."""
    emit = tensor_argument("unmeld", vector)._own("unmeld")
    if not isinstance(shapes, Sequence) or not all(isinstance(s, Sequence) for s in shapes):
        raise rules.not_shapes(f"{shapes!r:.60}")
    parts = [read_sizes("unmeld", shape) for shape in shapes]
    rules.check_unmeld(vector._value.data.shape, parts)
    values = indexing.unmeld(emit, vector._value, parts)
    return tuple([vector._pass_on("unmeld", value) for value in values])

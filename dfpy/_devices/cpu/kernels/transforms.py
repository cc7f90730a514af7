"""The changes of basis in Winograd's minimal filtering, on a vector of channels at a time.

Along one axis, two outputs of three taps `g` over four pixels `d` are A'((G g) * (B' d)), where '
transposes: four products in place of six (Lavin and Gray, arXiv:1509.09308). The derivative in `g`
is G'((A y) * (B' d)).
"""

from collections.abc import Sequence
from typing import Any, Final, TypeAlias

from numba import types

from dfpy._devices.cpu.codegen.lanes import I64, Lanes
from dfpy._devices.cpu.kernels.intrinsics import instruction
from dfpy._devices.cpu.kernels.vectors import lanes_of, load_vector, offset_of, store_vector

_Matrix: TypeAlias = Sequence[Sequence[float]]

_B_TRANSPOSED: Final = ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1))
_G: Final = ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))
_A: Final = ((1, 0), (1, 1), (1, -1), (0, -1))


def _times(matrix: _Matrix, vector: Sequence[Lanes]) -> list[Lanes]:
    """LLVM drops the factors of 1 and -1."""
    terms = [[x * factor for factor, x in zip(row, vector) if factor] for row in matrix]
    return [sum(others, first) for first, *others in terms]


def _on_both_axes(matrix: _Matrix) -> Any:
    """target = matrix @ source @ matrix', for squares of vectors that are numbered line by line.

    Each square comes with the step between its vectors, or a table of their offsets.
    """

    def emit(builder: Any, source: Any, source_step: Any, target: Any, target_step: Any) -> None:
        takes, gives, lanes = len(matrix[0]), len(matrix), lanes_of(source)

        def load(number: int) -> Lanes:
            offset = offset_of(builder, I64(number), source_step)
            return Lanes(builder, load_vector(builder, source, offset, lanes))

        lines = [_times(matrix, [load(y * takes + x) for x in range(takes)]) for y in range(takes)]
        for x, column in enumerate(zip(*lines)):
            for y, result in enumerate(_times(matrix, column)):
                offset = offset_of(builder, I64(y * gives + x), target_step)
                store_vector(builder, result.value, target, offset)

    return instruction(types.void, emit)


from_pixels = _on_both_axes(_B_TRANSPOSED)
from_taps, to_taps = _on_both_axes(_G), _on_both_axes(list(zip(*_G)))
from_outputs, to_outputs = _on_both_axes(_A), _on_both_axes(list(zip(*_A)))

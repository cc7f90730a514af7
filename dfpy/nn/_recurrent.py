"""Recurrent layers, with PyTorch's names and layouts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeAlias, overload

from typing_extensions import TypeVar

from dfpy._core.device import Device
from dfpy._core.precision import may_round
from dfpy._core.primitive import Emit
from dfpy._core.value import Value
from dfpy._dtypes import F32, I32, I64
from dfpy._errors import OperandError
from dfpy._ops import cells, recurrent
from dfpy._ops.indexing import concat, split
from dfpy._ops.views import full, reshape, swap_axes
from dfpy._spec import rules, sequences
from dfpy._spec.axes import check_sizes, read_sizes
from dfpy._spec.settings import SHARE, read_count, read_setting
from dfpy._tensor.core import Core, tensor_argument, wrap
from dfpy._tensor.random import generator
from dfpy._tensor.ranks import Tensor0D, Tensor1D, Tensor2D, Tensor3D
from dfpy._tensor.types import H2, A, B, E, In, NoneTape, Out, Seed, SizeOf
from dfpy.nn._attention import dropping
from dfpy.nn._initial import Starts, uniform, uniform_parameters
from dfpy.nn._module import Module

Layers = TypeVar("Layers", default=Any, covariant=True)
Directions = TypeVar("Directions", default=Any, covariant=True)

_Single: TypeAlias = Tensor2D[Any, Out, NoneTape, E]
_Batched: TypeAlias = Tensor3D[Any, A, Out, NoneTape, E]
_Length: TypeAlias = Tensor0D[NoneTape, I64] | Tensor0D[NoneTape, I32]
_Lengths: TypeAlias = Tensor1D[A, NoneTape, I64] | Tensor1D[A, NoneTape, I32]


# The first release had no `lengths`. The overloads that take them apply only to this type, so an
# override that was written for that release is not held to them.
class _TakesLengths(Protocol):
    def __call__(self, x: Any, /, *, lengths: Any) -> object: ...


class _Recurrent(Module, Generic[In, Out, E, Layers, Directions]):
    _cell: ClassVar[cells.CellKind]

    dropout: float
    """The probability of dropping an element between layers in training. It can be set."""

    def __init__(
        self,
        input_size: SizeOf[In],
        hidden_size: SizeOf[Out],
        num_layers: int = 1,
        bias: bool = True,
        *,
        dropout: float = 0.0,
        bidirectional: bool = False,
        rng: Seed | None = None,
        dtype: type[E] = F32,  # type: ignore[assignment]
        device: str | Device = "cpu",
    ) -> None:
        name = self._cell.name
        sizes = read_sizes(name, (input_size, hidden_size))
        check_sizes(name, sizes)
        self._input_size, self._hidden_size = sizes
        self._num_layers = read_count(name, "num_layers", num_layers)
        self.dropout = read_setting(name, "dropout", dropout, SHARE)
        self._bidirectional = bool(bidirectional)

        draw = uniform_parameters(name, self._hidden_size, generator(name, rng), dtype, device)
        rows, directions = self._cell.gates * self._hidden_size, 1 + self._bidirectional
        # For each layer and direction, the shape of each parameter by its name.
        self._shapes: list[dict[str, tuple[int, ...]]] = []
        for layer in range(self._num_layers):
            inputs = self._hidden_size * directions if layer else self._input_size
            shapes = {"weight_ih": (rows, inputs), "weight_hh": (rows, self._hidden_size)}
            biases = {"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}
            for suffix in [f"_l{layer}", f"_l{layer}_reverse"][:directions]:
                self._shapes.append({key + suffix: s for key, s in {**shapes, **biases}.items()})
                for key, shape in self._shapes[-1].items():
                    setattr(self, key, draw(*shape))

    def __repr__(self) -> str:
        layers = f", num_layers={self._num_layers}" if self._num_layers > 1 else ""
        both = ", bidirectional=True" if self._bidirectional else ""
        return f"{self._cell.name}({self._input_size}, {self._hidden_size}{layers}{both})"

    def _starts(self) -> Starts:
        draw = uniform(self._hidden_size)
        return [(getattr(self, key), draw) for shapes in self._shapes for key in shapes]

    def _run(
        self, x: object, state: Sequence[object] | None, lengths: object
    ) -> tuple[Any, tuple[Any, ...]]:
        name, directions = self._cell.name, 1 + self._bidirectional
        tensor = tensor_argument(name, x)
        emit, steps = tensor._own(name), tensor._floats(name)
        sequences.check_sequence(name, tensor.shape, self._input_size)
        shapes: Any = sequences.recurrent(
            tensor.shape, self._hidden_size, self._num_layers, directions
        )
        steps = reshape(emit, steps, (1, *tensor.shape)[-3:], name)
        firsts = self._first_states(emit, tensor, state, shapes[1], steps.data.shape[0])
        drop = dropping(name, self.dropout, self._trains_on(tensor))

        steps, lasts, ends = swap_axes(emit, steps, 0, 1), [], []
        if lengths is not None:
            given = tensor._indices(name, lengths)
            sequences.check_lengths(name, given.data.shape, tensor.shape)
            ends.append(reshape(emit, given, steps.data.shape[1:2]))
            steps = recurrent.without_padding(emit, name, steps, *ends)
        for layer in range(0, len(firsts), directions):
            if layer and drop:
                steps = drop(emit, steps)
            runs = [
                self._scan(emit, tensor, steps, firsts[position], position, *ends)
                for position in range(layer, layer + directions)
            ]
            steps = concat(emit, [each for each, _ in runs], 2) if runs[1:] else runs[0][0]
            lasts += [last for _, last in runs]
        last = [reshape(emit, concat(emit, parts, 0), shapes[1]) for parts in zip(*lasts)]
        outputs = reshape(emit, swap_axes(emit, steps, 0, 1), shapes[0])
        return tensor._pass_on(name, outputs), tuple(map(wrap, last))

    def _first_states(
        self,
        emit: Emit,
        x: Core[Any, Any, Any],
        state: Sequence[object] | None,
        shape: tuple[int, ...],
        batch: int,
    ) -> list[Sequence[Value]]:
        """The state of each layer and direction."""
        name, count, device = self._cell.name, shape[0], x._value.device
        if state is None:
            zeros = full(device, (batch, shape[-1]), 0, x._value.data.dtype)
            return [[zeros] * self._cell.states] * count
        parts = []
        for each in state:
            value = x._untaped(name, each)
            sequences.check_state(name, value.data.shape, shape)
            rows = reshape(emit, value, (count * batch, shape[-1]), name)
            parts.append(split(emit, rows, [batch] * count, 0))
        return list(zip(*parts))

    def _scan(
        self,
        emit: Emit,
        x: Core[Any, Any, Any],
        steps: Value,
        first: Sequence[Value],
        position: int,
        *lengths: Value,
    ) -> tuple[Value, Sequence[Value]]:
        name, parameters = self._cell.name, []
        for key, shape in self._shapes[position].items():
            parameters.append(x._untaped(name, getattr(self, key)))
            rules.retyped(f"{name}.{key}", parameters[-1].data.shape, shape)
        is_reversed = self._bidirectional and position % 2 == 1
        op = recurrent.Recurrent(self._cell, is_reversed, bool(lengths), may_round())
        outputs, *last = op(emit, steps, *first, *parameters, *lengths)
        return outputs, last


class LSTM(_Recurrent[In, Out, E, Layers, Directions]):
    """Long short-term memory, over (length, input_size) or (batch, length, input_size).

    A call gives the last layer's h at every step, which takes the tape, and the last state (h, c).
    The state is untaped, as a `.ref` is: gradient flows to it, and it can start another call.
    With `lengths`, outputs past a sequence's length are zeros, and its state is the one there.

    Parameters are attributes with PyTorch's names, from `weight_ih_l0` to `bias_hh_l1_reverse`.
    """

    _cell = cells.LSTM

    @overload
    def __call__(
        self,
        x: Tensor2D[B, In, H2, E],
        /,
        state: tuple[_Single[Out, E], _Single[Out, E]] | None = None,
    ) -> tuple[Tensor2D[B, Any, H2, E], tuple[_Single[Out, E], _Single[Out, E]]]: ...
    @overload
    def __call__(
        self,
        x: Tensor3D[A, B, In, H2, E],
        /,
        state: tuple[_Batched[A, Out, E], _Batched[A, Out, E]] | None = None,
    ) -> tuple[Tensor3D[A, B, Any, H2, E], tuple[_Batched[A, Out, E], _Batched[A, Out, E]]]: ...
    @overload
    def __call__(
        self: _TakesLengths,
        x: Tensor2D[B, In, H2, E],
        /,
        state: tuple[_Single[Out, E], _Single[Out, E]] | None = None,
        *,
        lengths: _Length | None = None,
    ) -> tuple[Tensor2D[B, Any, H2, E], tuple[_Single[Out, E], _Single[Out, E]]]: ...
    @overload
    def __call__(
        self: _TakesLengths,
        x: Tensor3D[A, B, In, H2, E],
        /,
        state: tuple[_Batched[A, Out, E], _Batched[A, Out, E]] | None = None,
        *,
        lengths: _Lengths[A] | None = None,
    ) -> tuple[Tensor3D[A, B, Any, H2, E], tuple[_Batched[A, Out, E], _Batched[A, Out, E]]]: ...
    def __call__(self, x: Any, /, state: Any = None, *, lengths: Any = None) -> Any:
        if state is not None and not (isinstance(state, tuple) and len(state) == 2):
            raise OperandError(f"LSTM: the state is a {type(state).__name__}. Pass a pair (h, c).")
        return self._run(x, state, lengths)


class GRU(_Recurrent[In, Out, E, Layers, Directions]):
    """Gated recurrent units, over (length, input_size) or (batch, length, input_size).

    A call gives the last layer's h at every step, which takes the tape, and the last state h.
    The state is untaped, as a `.ref` is: gradient flows to it, and it can start another call.
    With `lengths`, outputs past a sequence's length are zeros, and its state is the one there.

    Parameters are attributes with PyTorch's names, from `weight_ih_l0` to `bias_hh_l1_reverse`.
    """

    _cell = cells.GRU

    @overload
    def __call__(
        self,
        x: Tensor2D[B, In, H2, E],
        /,
        state: _Single[Out, E] | None = None,
    ) -> tuple[Tensor2D[B, Any, H2, E], _Single[Out, E]]: ...
    @overload
    def __call__(
        self,
        x: Tensor3D[A, B, In, H2, E],
        /,
        state: _Batched[A, Out, E] | None = None,
    ) -> tuple[Tensor3D[A, B, Any, H2, E], _Batched[A, Out, E]]: ...
    @overload
    def __call__(
        self: _TakesLengths,
        x: Tensor2D[B, In, H2, E],
        /,
        state: _Single[Out, E] | None = None,
        *,
        lengths: _Length | None = None,
    ) -> tuple[Tensor2D[B, Any, H2, E], _Single[Out, E]]: ...
    @overload
    def __call__(
        self: _TakesLengths,
        x: Tensor3D[A, B, In, H2, E],
        /,
        state: _Batched[A, Out, E] | None = None,
        *,
        lengths: _Lengths[A] | None = None,
    ) -> tuple[Tensor3D[A, B, Any, H2, E], _Batched[A, Out, E]]: ...
    def __call__(self, x: Any, /, state: Any = None, *, lengths: Any = None) -> Any:
        outputs, (last,) = self._run(x, None if state is None else [state], lengths)
        return outputs, last

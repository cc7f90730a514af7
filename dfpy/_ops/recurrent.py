"""A recurrent cell run over a whole sequence, as one operation.

Were each step on the tape, the weight would get a product and a sum for each. Here it gets one.
"""

from collections.abc import Callable, Sequence
from typing import Final, NamedTuple, TypeAlias, final

from dfpy._autodiff.builder import Builder, Wire
from dfpy._autodiff.op import Emit, Op, as_constant
from dfpy._autodiff.value import Operand, Value
from dfpy._devices.interface import Array, Backend
from dfpy._expressions.functions.logistic import sigmoid
from dfpy._expressions.nodes import Expr, tanh
from dfpy._ops.elementwise import nary
from dfpy._ops.matmul import linear, matmul
from dfpy._ops.pieces import concat, split
from dfpy._ops.pointwise import ADD
from dfpy._ops.reductions import total
from dfpy._ops.views import reshape, swap_axes

Values: TypeAlias = Sequence[Value]


class CellKind(NamedTuple):
    """One step, from the gates' terms in the input and in h. Its state is h, and perhaps more."""

    name: str
    gates: int
    states: int
    # From both terms and the state: the next state, and what `back` needs.
    step: Callable[[Emit, Value, Value, Values], tuple[Values, Values]]
    # From the next state's gradient: those of both terms, and the state's other than by them.
    back: Callable[[Emit, Values, Values], tuple[Value, Value, Sequence[Value | None]]]
    # For ONNX's operator of the same name: the order that it has the gates in, and attributes.
    onnx_order: tuple[int, ...]
    onnx_settings: dict[str, int]


def _gru(xr: Expr, xz: Expr, xn: Expr, hr: Expr, hz: Expr, hn: Expr, h: Expr) -> Expr:
    new = tanh(xn + sigmoid(xr + hr) * hn)
    return new + sigmoid(xz + hz) * (h - new)


_GRU_HIDDEN: Final = nary("GRU", _gru)
_LSTM_CELL: Final = nary("LSTM", lambda i, f, g, c: sigmoid(f) * c + sigmoid(i) * tanh(g))
_LSTM_HIDDEN: Final = nary("LSTM", lambda o, c: sigmoid(o) * tanh(c))


def _gates(emit: Emit, terms: Value, count: int) -> list[Value]:
    return split(emit, terms, [terms.data.shape[1] // count] * count, 1)


def _gru_step(emit: Emit, of_x: Value, of_h: Value, state: Values) -> tuple[Values, Values]:
    operands = [*_gates(emit, of_x, 3), *_gates(emit, of_h, 3), *state]
    return [emit(_GRU_HIDDEN, *operands)], operands


def _gru_back(emit: Emit, upstream: Values, saved: Values) -> tuple[Value, Value, Values]:
    shares = _GRU_HIDDEN.pull_back(emit, upstream[0], saved)
    return concat(emit, shares[:3], 1), concat(emit, shares[3:6], 1), shares[6:]


def _lstm_step(emit: Emit, of_x: Value, of_h: Value, state: Values) -> tuple[Values, Values]:
    i, f, g, o = _gates(emit, emit(ADD, of_x, of_h), 4)
    c = emit(_LSTM_CELL, i, f, g, state[1])
    return [emit(_LSTM_HIDDEN, o, c), c], [i, f, g, state[1], o, c]


def _lstm_back(
    emit: Emit, upstream: Values, saved: Values
) -> tuple[Value, Value, Sequence[Value | None]]:
    to_o, to_c = _LSTM_HIDDEN.pull_back(emit, upstream[0], saved[4:])
    *to_gates, to_c = _LSTM_CELL.pull_back(emit, emit(ADD, to_c, upstream[1]), saved[:4])
    to_terms = concat(emit, [*to_gates, to_o], 1)
    return to_terms, to_terms, [None, to_c]


GRU: Final = CellKind("GRU", 3, 1, _gru_step, _gru_back, (1, 0, 2), {"linear_before_reset": 1})
LSTM: Final = CellKind("LSTM", 4, 2, _lstm_step, _lstm_back, (0, 3, 1, 2), {})


@final
class _Scan(Op):
    """Takes the input's terms with each step's rows in turn, the state, a weight and any bias.

    The result's rows are the first h, each step's h, and the rest of the last state.
    """

    def __init__(self, cell: CellKind, length: int, sources: Values) -> None:
        self.name, self.cell, self.length = cell.name, cell, length
        self.sources = sources  # of the input's terms: x, a weight and any bias
        self._steps: list[Values] = []

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        rows, self._steps = self._unroll(as_constant, [Value(each, device) for each in operands])
        return concat(as_constant, rows, 0).data

    def save(self, operands: Sequence[Operand], result: Value) -> object:
        steps, self._steps = self._steps, []
        return operands, result, steps

    def backward(
        self,
        emit: Emit,
        upstream: Value,
        saved: tuple[Values, Value, list[Values]],
        wanted: tuple[bool, ...],
    ) -> Sequence[Value | None]:
        operands, result, steps = saved
        if emit is not as_constant:  # the steps must then be on the tape, too
            steps = self._unroll(emit, operands)[1]
        cell, length, batch = self.cell, self.length, len(operands[1].data)
        weight = operands[1 + cell.states]
        given = split(emit, upstream, [batch] * (length + cell.states), 0)
        to_state, to_inputs, to_hiddens = given[length:], [], []
        for time in reversed(range(length)):
            to_input, to_hidden, (to_h, *to_rest) = cell.back(emit, to_state, steps[time])
            to_inputs.append(to_input)
            to_hiddens.append(to_hidden)
            to_h = given[time] if to_h is None else emit(ADD, to_h, given[time])
            to_state = [emit(ADD, to_h, matmul(emit, to_hidden, weight)), *filter(None, to_rest)]

        to_input = to_hidden = concat(emit, to_inputs[::-1], 0)
        if to_hiddens[0] is not to_inputs[0]:
            to_hidden = concat(emit, to_hiddens[::-1], 0)
        (earlier,) = split(emit, result, [length * batch], 0)
        to_weight = matmul(emit, swap_axes(emit, to_hidden, 0, 1), earlier)
        to_bias = [total(emit, to_hidden, (0,)) for _ in operands[2 + cell.states :]]
        gradients = [to_input, *to_state, to_weight, *to_bias]
        return [each if is_wanted else None for each, is_wanted in zip(gradients, wanted)]

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        cell, (batch, size) = self.cell, operands[1].shape
        state, of_hidden = operands[1 : 1 + cell.states], operands[1 + cell.states :]
        x, *of_input = (graph.wire(each.data) for each in self.sources)

        def reordered(parameter: Wire) -> Wire:
            gates = graph.reshape(parameter, (cell.gates, size, *parameter.shape[1:]))
            return graph.reshape(
                graph.node("Gather", gates, cell.onnx_order), (1, *parameter.shape)
            )

        weights, *biases = ([*map(reordered, pair)] for pair in zip(of_input, of_hidden))
        bias = graph.node("Concat", *biases[0], axis=1) if biases else None
        starts = [graph.reshape(each, (1, batch, size)) for each in state]
        settings = {"hidden_size": size, **cell.onnx_settings}
        steps = graph.node(cell.name, x, *weights, bias, None, *starts, gives=None, **settings)
        rows = [state[0], graph.reshape(steps, (self.length * batch, size))]
        if cell.states > 1:
            rows.append(graph.reshape(graph.output(steps, 2, x.dtype), (batch, size)))
        return graph.node("Concat", *rows, axis=0)

    def _unroll(self, emit: Emit, operands: Values) -> tuple[list[Value], list[Values]]:
        state, parameters = operands[1 : 1 + self.cell.states], operands[1 + self.cell.states :]
        hiddens, steps = [state[0]], []
        for of_x in split(emit, operands[0], [len(state[0].data)] * self.length, 0):
            state, kept = self.cell.step(emit, of_x, linear(emit, state[0], *parameters), state)
            hiddens.append(state[0])
            steps.append(kept)
        return [*hiddens, *state[1:]], steps


def scan(
    emit: Emit, cell: CellKind, x: Value, state: Values, of_input: Values, of_hidden: Values
) -> tuple[Value, Values]:
    """Each step's h and the last state, for an `x` of (length, batch, width).

    `of_input` and `of_hidden` are each a weight and any bias.
    """
    (length, batch, width), size = x.data.shape, state[0].data.shape[1]
    terms = linear(emit, reshape(emit, x, (length * batch, width), cell.name), *of_input)
    if not length:
        return reshape(emit, terms, (0, batch, size)), state
    rows = emit(_Scan(cell, length, (x, *of_input)), terms, *state, *of_hidden)
    _, outputs = split(emit, rows, [batch, length * batch], 0)
    _, *last = split(emit, rows, [length * batch, *[batch] * cell.states], 0)
    return reshape(emit, outputs, (length, batch, size)), last

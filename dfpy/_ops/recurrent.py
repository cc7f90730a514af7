"""A recurrent cell run over a whole sequence, as one primitive.

Were each step on the tape, the weight would get a product and a sum for each. Here it gets one.
"""

from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple, TypeAlias, final

from dfpy._core.onnx import Builder, Wire
from dfpy._core.primitive import Composite, Emit, Grads, Layout, MultiPrimitive, Needs, as_constant
from dfpy._core.value import Value
from dfpy._expressions.functions.logistic import sigmoid
from dfpy._expressions.nodes import Expr, tanh
from dfpy._ops.elementwise import nary
from dfpy._ops.indexing import concat, split
from dfpy._ops.matmul import linear, matmul
from dfpy._ops.pointwise import ADD
from dfpy._ops.reductions import reduce_sum
from dfpy._ops.views import accumulate, full, narrow, reshape, swap_axes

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


def _gru_back(emit: Emit, grad: Values, saved: Values) -> tuple[Value, Value, Values]:
    grads = _GRU_HIDDEN.pull_back(emit, grad[0], saved)
    return concat(emit, grads[:3], 1), concat(emit, grads[3:6], 1), grads[6:]


def _lstm_step(emit: Emit, of_x: Value, of_h: Value, state: Values) -> tuple[Values, Values]:
    i, f, g, o = _gates(emit, emit(ADD, of_x, of_h), 4)
    c = emit(_LSTM_CELL, i, f, g, state[1])
    return [emit(_LSTM_HIDDEN, o, c), c], [i, f, g, state[1], o, c]


def _lstm_back(
    emit: Emit, grad: Values, saved: Values
) -> tuple[Value, Value, Sequence[Value | None]]:
    to_o, to_c = _LSTM_HIDDEN.pull_back(emit, grad[0], saved[4:])
    *to_gates, to_c = _LSTM_CELL.pull_back(emit, emit(ADD, to_c, grad[1]), saved[:4])
    to_terms = concat(emit, [*to_gates, to_o], 1)
    return to_terms, to_terms, [None, to_c]


GRU: Final = CellKind("GRU", 3, 1, _gru_step, _gru_back, (1, 0, 2), {"linear_before_reset": 1})
LSTM: Final = CellKind("LSTM", 4, 2, _lstm_step, _lstm_back, (0, 3, 1, 2), {})


@final
class _Steps(MultiPrimitive):
    """Of the input's terms with each step's rows in turn, the state, a weight and any bias.

    It gives each step's h and the last state. Then come, for the gradient, the h before each step
    and what each step keeps.
    """

    cell: CellKind
    length: int

    @property
    def name(self) -> str:
        return self.cell.name

    def __post_init__(self) -> None:
        self.differentiable = 1 + self.cell.states

    def decompose(self, emit: Emit, terms: Value, *operands: Value) -> tuple[Value, ...]:
        state: Values = operands[: self.cell.states]
        parameters, batch = operands[self.cell.states :], len(state[0].data)
        hiddens, kept = [state[0]], list[Value]()
        for of_x in split(emit, terms, [batch] * self.length, 0):
            state, more = self.cell.step(emit, of_x, linear(emit, state[0], *parameters), state)
            hiddens.append(state[0])
            kept += more
        rows, end = concat(emit, hiddens, 0), self.length * batch
        return narrow(emit, rows, 0, batch, None), *state, narrow(emit, rows, 0, 0, end), *kept

    def save(self, operands: Values, results: Values) -> object:
        return operands, results[self.differentiable :]

    def backward(self, emit: Emit, grads: Any, saved: tuple[Values, Values], needs: Needs) -> Grads:
        cell, length, (operands, constants) = self.cell, self.length, saved
        if emit is not as_constant:  # the steps must then be on the tape, too
            constants = self.decompose(emit, *operands)[self.differentiable :]
        (earlier, *kept), first, weight = constants, operands[1], operands[1 + cell.states]
        zeros, each = full(first.device, first.data.shape, 0, first.data.dtype), len(kept) // length
        of_outputs = grads[0] and split(emit, grads[0], [len(first.data)] * length, 0)
        to_h, *to_rest = [grad or zeros for grad in grads[1:]]
        to_inputs, to_hiddens = [], []
        for time in reversed(range(length)):
            to_state = [emit(ADD, to_h, of_outputs[time]) if of_outputs else to_h, *to_rest]
            to_input, to_hidden, (direct, *to_rest) = cell.back(
                emit, to_state, kept[time * each : (time + 1) * each]
            )
            to_inputs.append(to_input)
            to_hiddens.append(to_hidden)
            to_h = accumulate(emit, direct, matmul(emit, to_hidden, weight))
        to_input = to_hidden = concat(emit, to_inputs[::-1], 0)
        if to_hiddens[0] is not to_inputs[0]:
            to_hidden = concat(emit, to_hiddens[::-1], 0)
        to_weight = matmul(emit, swap_axes(emit, to_hidden, 0, 1), earlier)
        to_bias = [reduce_sum(emit, to_hidden, (0,)) for _ in operands[2 + cell.states :]]
        gradients = [to_input, to_h, *to_rest, to_weight, *to_bias]
        return [gradient if is_needed else None for gradient, is_needed in zip(gradients, needs)]


@final
class Recurrent(Composite):
    """Of x as (length, batch, width), the state, the input's and h's weights, and any biases.

    It gives each step's h, and then the last state.
    """

    cell: CellKind

    @property
    def name(self) -> str:
        return self.cell.name

    def infer(self, x: Layout, h: Layout, *others: Layout) -> list[Layout]:
        return [
            Layout((x.shape[0], *h.shape), x.dtype),
            *[Layout(h.shape, x.dtype)] * self.cell.states,
        ]

    def decompose(self, emit: Emit, x: Value, *operands: Value) -> Values:
        state, parameters = operands[: self.cell.states], operands[self.cell.states :]
        (length, batch, width), size = x.data.shape, state[0].data.shape[1]
        terms = linear(emit, reshape(emit, x, (length * batch, width), self.name), *parameters[::2])
        if length:
            terms, *results = emit(_Steps(self.cell, length), terms, *state, *parameters[1::2])
            state = tuple(results[: self.cell.states])
        return reshape(emit, terms, (length, batch, size)), *state

    def has_onnx(self, x: Layout, *others: Layout) -> bool:
        return x.shape[0] > 0

    def to_onnx(self, graph: Builder, x: Wire, *operands: Wire) -> list[Wire]:
        cell, (batch, size) = self.cell, operands[0].shape

        def reordered(parameter: Wire) -> Wire:
            gates = graph.reshape(parameter, (cell.gates, size, *parameter.shape[1:]))
            return graph.reshape(
                graph.node("Gather", gates, cell.onnx_order), (1, *parameter.shape)
            )

        of_input, of_hidden, *biases = map(reordered, operands[cell.states :])
        bias = graph.node("Concat", *biases, axis=1) if biases else None
        starts = [graph.reshape(each, (1, batch, size)) for each in operands[: cell.states]]
        settings: dict[str, Any] = {"hidden_size": size, **cell.onnx_settings}
        steps = graph.node(cell.name, x, of_input, of_hidden, bias, None, *starts, **settings)
        last = [graph.output(steps, 1 + at, x.dtype) for at in range(cell.states)]
        outputs = graph.reshape(steps, (x.shape[0], batch, size))
        return [outputs, *[graph.reshape(each, (batch, size)) for each in last]]

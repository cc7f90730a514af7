"""Recurrent layers on a GPU: each step is one product and one pointwise pass."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from dfpy._backends.cuda.device import CudaDevice, kernel_for
from dfpy._backends.cuda.gemm import multiply, operands_type
from dfpy._core.device import Array
from dfpy._expressions.program import Program
from dfpy._ops.cells import backward_program, forward_program
from dfpy._ops.unrolled import Unrolled, UnrolledBackward


@kernel_for(Unrolled)
def _forward(op: Unrolled, device: CudaDevice, terms: Array, *operands: Any) -> tuple[Array, ...]:
    (cell, length), dtype = (op.cell, op.length), terms.dtype
    states, (weight, *others) = operands[: cell.states], operands[cell.states :]
    batch, units = states[0].shape
    of_x = device.reshape(terms, (length, batch, cell.gates, units))
    of_h = device.empty(of_x.shape, dtype)
    sums, has_bias = of_h.reshape((length, batch, cell.gates * units)), len(others) > op.is_masked
    if cell.adds_terms:
        device.write(of_h, of_x)
    elif has_bias:
        device.write(sums, device.broadcast(others[0], sums.shape))
    histories = [device.empty((length + 1, batch, units), dtype) for _ in states]
    for history, state in zip(histories, states):
        device.write(history[0], state)
    weight = device.as_type(weight, operands_type(device, dtype, op.may_round))
    h = device.copy(states[0], weight.dtype)  # as the next product takes it
    given = _inputs(op, device, of_x, of_h, histories, others)
    outputs = [*[each[1:] for each in histories], device.broadcast(h, (length, batch, units))]
    program = _repeating(forward_program(cell, op.is_masked), 0, 1)
    step = device.stepping(program, given, outputs, dtype)
    for time in range(length):
        multiply(device, h, weight, sums[time], (False, True), adds=cell.adds_terms or has_bias)
        step(time)
    return *histories, of_h


@kernel_for(UnrolledBackward)
def _backward(back: UnrolledBackward, device: CudaDevice, *operands: Any) -> tuple[Array, ...]:
    op, cell = back.op, back.op.cell
    of_outputs, *grads = operands[: 1 + cell.states]
    *histories, of_h, of_x, weight = operands[1 + cell.states :][: cell.states + 3]
    (length, batch, gates, units), dtype = of_h.shape, of_h.dtype
    weight = device.as_type(weight, operands_type(device, dtype, op.may_round))
    carried = [device.copy(each, dtype) for each in grads]
    in_place = [device.broadcast(each, (length, batch, units)) for each in carried]
    to_terms = [device.empty(of_h.shape, dtype) for _ in range(2 - cell.adds_terms)]
    latest = device.empty((batch, gates * units), weight.dtype)  # as the next product takes it
    given = _inputs(op, device, device.reshape(of_x, of_h.shape), of_h, histories, operands)
    given += device.reshape(of_outputs, (length, batch, units)), *in_place
    outputs = [*[gate for each in to_terms for gate in _gates(each)], *in_place]
    outputs += _gates(device.broadcast(latest.reshape(of_h.shape[1:]), of_h.shape))
    last = gates * len(to_terms)
    program = _repeating(backward_program(cell, op.is_masked), last - gates, last)
    step = device.stepping(program, given, outputs, dtype)
    for time in reversed(range(length)):
        step(time)
        if time:
            multiply(device, latest, weight, carried[0], adds=True)
    return *carried, *[each.reshape((length * batch, gates * units)) for each in to_terms]


def _inputs(
    op: Unrolled,
    device: CudaDevice,
    of_x: Array,
    of_h: Array,
    histories: Sequence[Array],
    others: Sequence[Array],
) -> list[Array]:
    """Of the forward program, at each step. Any mask is the last of the `others`."""
    given = _gates(of_h) if op.cell.adds_terms else [*_gates(of_x), *_gates(of_h)]
    given += [each[:-1] for each in histories]
    return [*given, device.reshape(others[-1], given[0].shape)] if op.is_masked else given


def _gates(terms: Array) -> list[Array]:
    return [terms[:, :, gate] for gate in range(terms.shape[2])]


@cache
def _repeating(program: Program, start: int, stop: int) -> Program:
    """It gives those outputs a second time."""
    return Program(*program.outputs, *program.outputs[start:stop], also_reads=program.reads)

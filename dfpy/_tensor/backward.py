"""Spends a tape, and keeps the gradients that were asked for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, Protocol, TypeAlias

from dfpy._autodiff.nodes import Computed, Detours, Node
from dfpy._autodiff.op import as_constant
from dfpy._autodiff.sweep import sweep
from dfpy._autodiff.tape import Recording
from dfpy._autodiff.tracing import current_tracer
from dfpy._autodiff.value import Value
from dfpy._devices.interface import Backend, StorageType
from dfpy._errors import OperandError
from dfpy._ops.accumulate import accumulate
from dfpy._ops.runs import pull_back_run
from dfpy._tensor.core import Core
from dfpy._tensor.gradients import NO_DETOURS, Gradients, store_of
from dfpy._tensor.types import Tape


class _HasParameters(Protocol):
    def parameters(self) -> Iterable[Core[Any, Tape, Any]]: ...


Targets: TypeAlias = "_HasParameters | Core[Any, Tape, Any] | Sequence[Targets]"


def differentiate(loss: Value, tape: Recording, wrt: Targets | None) -> Gradients:
    named = None if wrt is None else set(_nodes_of(wrt))
    assert loss.node is not None
    if loss.node.tape != tape.serial:
        tape.admit("backward", loss.node)
    seed = _one(loss.device, loss.data.dtype)
    records, leaves = tape.spend()
    kept = leaves
    if named is not None:
        # Earlier values of a named parameter are followed too, so that reading it can be refused.
        cells = {node.cell for node in named} - {0}
        kept = named | {node for node in leaves if node.cell in cells}
    if tracer := current_tracer():
        tracer.note_backward(leaves, kept)
    runs = None if tracer else pull_back_run  # the compiler fuses more, and across the passes
    values, entered = {}, []
    before_tape: set[int] = set()
    for node, value in sweep(records, loss.node, seed, kept, as_constant, accumulate, runs).items():
        if value is not None and node in kept:
            values[node] = value
        if type(node) is Computed:
            entered.append(node)
        if node.parameters:
            before_tape |= node.parameters
    if not (entered or before_tape):
        return store_of(values, NO_DETOURS, tape.serial)
    partial = before_tape.intersection(node.cell for node in values)
    return store_of(values, Detours(entered, partial), tape.serial)


@cache
def _one(device: Backend, dtype: StorageType) -> Value:
    return Value(device.full((), 1, dtype), device)


def _nodes_of(targets: object) -> Iterator[Node]:
    if isinstance(targets, Core):
        node = targets._floats("backward(wrt=)").node
        assert node is not None
        yield node
    elif hasattr(targets, "parameters"):
        for parameter in targets.parameters():
            if not getattr(parameter, "_is_frozen", False):
                yield parameter._value.node
    elif isinstance(targets, Sequence) and not isinstance(targets, str):
        for target in targets:
            yield from _nodes_of(target)
    else:
        raise OperandError(
            f"backward: wrt= got {type(targets).__name__}. "
            "Pass a module, a tensor, or a list of them."
        )

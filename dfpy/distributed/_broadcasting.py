"""Gives every rank the state of rank 0, and random numbers of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dfpy._checkpoints.saveable import AnyTensor, Saveable
from dfpy._core.device import Call
from dfpy._core.state import commit
from dfpy._core.value import Value
from dfpy._errors import OperandError
from dfpy._tensor.random import generator
from dfpy._tensor.state import State
from dfpy.data import Batches
from dfpy.distributed._group import Group, described
from dfpy.distributed._launch import current_group
from dfpy.distributed._sharding import adopting_place
from dfpy.nn import Module


class _Holder(Module):
    tensor: State

    def __init__(self, tensor: State) -> None:
        self.tensor = tensor


def broadcast(part: Saveable | AnyTensor, /, *others: Saveable | AnyTensor) -> None:
    """Give every rank rank 0's models, optimizers, batches or single parameters: all, or none.

    The other ranks' default generators, and those that the models hold, are seeded anew, so that
    no two ranks draw the same noise. Every rank must call this.
    """
    with current_group().collective("broadcast") as group:
        parts = [_saveable(each) for each in (part, *others)]
        if group.size == 1:
            return
        states = [each._saved() for each in parts]
        group.agree(_terms(parts, states))
        group.connect(value.device for state in states for value in state.values())
        writes: list[Call] = []
        for each, state in zip(parts, states):
            if isinstance(each, Batches):
                writes += adopting_place(group, each)
            else:
                writes += _receiving(group, each, state)
        commit(writes + _reseeding(group, parts))


def _saveable(part: object) -> Saveable:
    if isinstance(part, State):
        return _Holder(part)
    if not isinstance(part, Saveable):
        raise OperandError(
            f"broadcast: got {type(part).__name__}. "
            "Pass modules, optimizers, Batches, or tensors made with nn.parameter or nn.buffer."
        )
    return part


def _terms(parts: Sequence[Saveable], states: Sequence[Mapping[str, Value]]) -> dict[str, str]:
    terms = {"the number of arguments": str(len(parts))}
    for number, (part, state) in enumerate(zip(parts, states), 1):
        ties, where = part._ties(), f" of argument {number}" * (len(parts) > 1)
        for name, value in state.items():
            terms[name + where] = f"tied to {ties[name]}" if name in ties else described(value)
    return terms


def _receiving(group: Group, part: Saveable, state: Mapping[str, Value]) -> list[Call]:
    """The writes that give `part` rank 0's state. Its own is untouched until they are made."""
    ties, received = part._ties(), {}
    group.agree({})  # a rank that could not take the last part says so here
    with group.transferring():
        for name in sorted(state.keys() - ties.keys()):
            device, data = state[name].device, state[name].data
            data = device.full(data.shape, 0, data.dtype) if group.rank else device.contiguous(data)
            group.broadcast(device, data)
            if group.rank:
                received[name] = Value(data, device)
    if not group.rank:
        return []
    return part._restoring({name: received[ties.get(name, name)] for name in state})


def _reseeding(group: Group, parts: Sequence[Saveable]) -> list[Call]:
    """The new streams follow from rank 0's, so that a seeded or resumed run repeats."""
    sources = [generator("broadcast", None)]
    for part in parts:
        sources += [source for _, source in sorted(part._generators().items())]
    group.agree({"the number of random generators": str(len(sources))})
    draws = None if group.rank else [int(source.integers(2**63)) for source in sources]
    (seeds,) = group.agree({}, draws)
    writes: list[Call] = []
    for source, seed in zip(sources, seeds) if group.rank else ():
        bits: Any = source.bit_generator
        fresh = type(bits)(np.random.SeedSequence(seed, spawn_key=[group.rank]))
        writes.append((setattr, bits, "state", fresh.state))
    return writes

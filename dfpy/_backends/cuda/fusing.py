"""Fuses conversions and 16-bit operations too, since a GPU's passes take arrays of any type."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, Final, final

from dfpy._backends.cuda.device import IDENTITY
from dfpy._backends.cuda.rendering import rounded_to
from dfpy._core.device import Array, Backend
from dfpy._core.primitive import Layout
from dfpy._dtypes import F32, HALVES, StorageType
from dfpy._expressions.program import Program
from dfpy._ir.fuse import fuse
from dfpy._ir.graph import Graph, Step
from dfpy._ops.elementwise import Map
from dfpy._ops.views import Cast

_SINGLE: Final = F32._numpy


@final
class _MixedMap(Map):
    """It computes in F32, and stores each output in a type of its own."""

    results: tuple[Layout, ...] = ()

    def compute(self, device: Backend, *operands: Any) -> tuple[Array, ...]:
        outputs = tuple([device.empty(*each) for each in self.results])
        device.evaluate(self.program, operands, outputs, _SINGLE)
        return outputs


def with_conversions_fused(graph: Graph) -> Graph:
    """Every value is still rounded wherever it would have been stored."""
    graph = fuse(replace(graph, steps=list(map(_in_single, graph.steps))))
    return replace(graph, steps=list(map(_with_own_types, graph.steps)))


def _in_single(step: Step) -> Step:
    op = step.op
    if type(op) is Cast and {op.before, op.after} <= {_SINGLE, *HALVES}:
        program, shape = IDENTITY, step.results[0].shape
    elif type(op) is Map and op.layout and op.layout.dtype in HALVES:
        program, shape = op.program, op.layout.shape
    else:
        return step
    op = Map(_rounding(program, step.results[0].dtype), Layout(shape, _SINGLE))
    return Step(op, step.arguments, step.results, step.position)


@lru_cache(1024)
def _rounding(program: Program, dtype: StorageType) -> Program:
    if dtype not in HALVES:
        return program
    return Program(*[rounded_to(dtype, x) for x in program.outputs], also_reads=program.reads)


def _with_own_types(step: Step) -> Step:
    op = step.op
    if not (type(op) is Map and op.layout and any(x.dtype in HALVES for x in step.results)):
        return step
    results = tuple([Layout(op.layout.shape, each.dtype) for each in step.results])
    mixed = _MixedMap(op.program, op.layout, results)
    return Step(mixed, step.arguments, step.results, step.position)

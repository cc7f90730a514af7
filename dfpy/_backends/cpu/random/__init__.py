"""Random numbers, on the CPU."""

import math
from functools import cache
from typing import Any

from dfpy._backends.cpu.device import CpuDevice, kernel_for
from dfpy._backends.cpu.runtime import abi
from dfpy._backends.cpu.runtime.plans import launcher
from dfpy._core.device import Array, in_computing_type
from dfpy._dtypes import F64, HALVES, WIDE, StorageType, computing_type
from dfpy._expressions.nodes import Expr, as_expr, inputs, log, sqrt
from dfpy._expressions.program import Program
from dfpy._ops.gamma_samples import GAMMA_TRIES, LogGammaSample
from dfpy._ops.random import Dropout, Random


@kernel_for(Random)
def _random(op: Random, cpu: CpuDevice, key: Array) -> Any:
    shape, dtype = op.layout
    if math.prod(shape) <= cpu.small or (op.name == "uniform" and dtype in HALVES):
        return cpu.reference(op, key)
    out = cpu.empty(shape, computing_type(dtype))
    _draw(cpu, abi.NORMAL if op.name == "normal" else abi.UNIFORM, key, out, out)
    return cpu.as_type(out, dtype)


@kernel_for(Dropout)
@in_computing_type
def _dropout(op: Dropout, cpu: CpuDevice, x: Array, key: Array) -> Any:
    if x.size <= cpu.small and not cpu.started:  # the kernel gives the very same bits
        return cpu.reference(op, x, key)
    out = cpu.empty(x.shape, x.dtype)
    _draw(cpu, abi.DROPOUT, key, cpu.contiguous(x), out, *op.settings())
    return out


@kernel_for(LogGammaSample)
def _log_gamma(op: LogGammaSample, cpu: CpuDevice, concentration: Array, key: Array) -> Array:
    planner, out = cpu.planner(), cpu.copy(concentration, WIDE)
    first = launcher(planner, "random.philox.log_gamma", WIDE, 64 * out.size)
    planner.launch(*first, key, GAMMA_TRIES, out.size, out)
    return out


def _draw(
    cpu: CpuDevice,
    kind: int,
    key: Array,
    source: Array,
    out: Array,
    least: int = 0,
    scale: float = 1.0,
) -> None:
    planner, dtype = cpu.started or cpu.planner(), out.dtype
    loop: Array | None = key  # only normal numbers need one
    if kind == abi.NORMAL:
        loop = planner.vector_loop(_box_muller(dtype), dtype, (dtype,) * 4)
    first = launcher(planner, "random.philox.run", dtype, 2 * out.size)
    planner.launch(*first, kind, key, loop, least, scale, out.size, source, out)


@cache
def _box_muller(dtype: StorageType) -> Program:
    """Two normal numbers from two uniform ones in (0, 1]."""
    u, v = inputs(2)
    half_angle = math.pi * (v - 0.5)

    def taylor(first_power: int) -> Expr:
        square, total = half_angle * half_angle, as_expr(0)
        for k in reversed(range(12 if dtype == F64._numpy else 7)):
            total = total * square + (-1) ** k / math.factorial(2 * k + first_power)
        return total

    radius, cosine, sine = sqrt(-2 * log(u)), taylor(0), half_angle * taylor(1)
    return Program(radius * ((cosine - sine) * (cosine + sine)), radius * (2 * sine * cosine))

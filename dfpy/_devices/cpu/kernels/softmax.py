"""Softmax and cross entropy over the rows of a contiguous matrix."""

from __future__ import annotations

import math
from typing import Final

from dfpy._devices.cpu.abi import LOG_PROBABILITIES, LOSS_GRADIENT, LOSSES, PROBABILITIES
from dfpy._devices.cpu.kernels.compiler import FloatArray, Floats, IntArray, helper
from dfpy._devices.cpu.kernels.intrinsics import address, call_address, doubles, shift, words
from dfpy._devices.cpu.kernels.reduce import row_max, row_sum
from dfpy._devices.cpu.kernels.sharing import share

# Short rows are exponentiated together, this many elements at a time, to fill the registers.
_BLOCK: Final = 2048


def run(
    task: int,
    tasks: int,
    scratch: Floats,
    kind: int,
    exp: IntArray,
    rows: int,
    source: FloatArray,
    out: FloatArray,
    labels: IntArray,
    scale: float,
) -> None:
    """`exp` is that function's vector loop. A label out of range gives its row a loss of NaN."""
    length = source.shape[source.rank - 1]
    tops, spare = scratch, shift(scratch, _BLOCK)
    totals = doubles(shift(spare, _BLOCK))
    table = words(shift(totals, _BLOCK))
    keeps_weights = kind in (PROBABILITIES, LOSS_GRADIENT)
    group = max(1, _BLOCK // length)

    first, last = share(rows, task, tasks, 1)
    for row in range(first, last, group):
        count = min(group, last - row)
        values = shift(source.data, row * length)
        for i in range(count):
            top = row_max(shift(values, i * length), length)
            tops[i], totals[i] = 0 if top == -math.inf else top, 0.0
        for start in range(0, length, _BLOCK):
            width = min(_BLOCK, length - start)
            weights = shift(out.data, row * length + start) if keeps_weights else spare
            for i in range(count):
                _subtract(
                    shift(values, i * length + start), tops[i], width, shift(weights, i * width)
                )
            table[0] = table[1] = address(weights)
            call_address(exp.data[0], table, count * width)
            for i in range(count):
                totals[i] += row_sum(shift(weights, i * width), width)

        for i in range(count):
            total = 1.0 if totals[i] == 0 else totals[i]  # 0 only in a fully masked row
            logits = shift(values, i * length)
            label = labels.data[row + i] if kind in (LOSSES, LOSS_GRADIENT) else -1
            has_label = 0 <= label < length
            if kind == LOSSES:
                loss = math.log(total) - (logits[label] - tops[i]) if has_label else math.nan
                out.data[row + i] = loss
                continue
            results = shift(out.data, (row + i) * length)
            if kind == LOG_PROBABILITIES:
                spare[0] = math.log(total)  # rounds to the element type
                _subtract(logits, tops[i], length, results)
                _subtract(results, spare[0], length, results)
                continue
            labelled = results[label] if has_label else 0.0
            spare[0] = scale / total
            factor = spare[0]
            for j in range(length):
                results[j] *= factor
            if has_label:
                results[label] = (labelled - total) / total * scale


@helper
def _subtract(values: Floats, amount: float, count: int, out: Floats) -> None:
    for j in range(count):
        out[j] = values[j] - amount

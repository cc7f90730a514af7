"""Attention on a GPU. Only a block of queries has scores at any time."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, Final, final

from dfpy._backends.cuda.device import IDENTITY, CudaDevice, kernel_for
from dfpy._backends.cuda.gemm import multiply, operands_type
from dfpy._backends.cuda.plans import lanes_for, struct
from dfpy._backends.cuda.reduce import reduce
from dfpy._core.device import Array
from dfpy._core.primitive import Layout
from dfpy._dtypes import F16, F32, INDEX, MASK, U8, StorageType, computing_type
from dfpy._expressions.nodes import inputs, is_finite
from dfpy._expressions.program import Program
from dfpy._ops.masking import FINITE_OR_ZERO
from dfpy._ops.random import Dropout
from dfpy._ops.reductions import Reduce
from dfpy._ops.scores import QUERY_BLOCK
from dfpy._ops.tiled_attention import FLAWED, Attend, AttendBackward
from dfpy._ops.views import Arange

MOST_SCORES = 1 << 26  # in a block, unless `QUERY_BLOCK` queries have more
_CAUSAL_BLOCKS: Final = 8  # at least, so that few scores are computed only to be masked
_ALIGNMENT: Final = 8  # of rows, for the tensor cores

_FINITE_AND_FLAW: Final = Program(*FINITE_OR_ZERO.program.outputs, ~is_finite(*inputs(1)))


@final
class _Problem:
    """Its arrays are (batch, heads of keys, heads that share each, length, width)."""

    def __init__(
        self, op: Attend, device: CudaDevice, dtype: StorageType, *operands: Array
    ) -> None:
        """Products take `dtype`, or bfloat16 for F32 if that is allowed."""
        query, key, value, *masks = operands
        self.op, self.device, self.batch = op, device, query.shape[:-2]
        self.queries, self.keys = query.shape[-2], key.shape[-2]
        self.sources = math.prod(key.shape[:-2])
        self.sharing = math.prod(self.batch) // self.sources
        self._heads = key.shape[-3] if key.ndim > 2 else 1
        self.operands = [self.grouped(each) for each in (query, key, value)]
        self.wide = computing_type(query.dtype)
        self.narrow = operands_type(device, dtype, op.may_round and dtype == query.dtype)
        seeds = device.contiguous(masks.pop()) if op.dropout else None
        self.dropout = seeds, QUERY_BLOCK, *Dropout(op.dropout).settings()
        self.is_guarded = op.causal or bool(masks)
        step = self.keys if masks and masks[0].shape[-2] > 1 else 0
        self.sizes = struct(self.queries, self.keys, self.sharing, op.causal, step)
        first, second = [*map(self._mask, masks), (None, None), (None, None)][:2]
        is_bias = bool(masks) and masks[0].dtype != MASK
        self.masks = first[0] if is_bias else None, None if is_bias else first[0], first[1], *second

    def grouped(self, x: Array) -> Array:
        sharing = math.prod(x.shape[:-2]) // self.sources
        shape = self.sources // self._heads, self._heads, sharing, *x.shape[-2:]
        return self.device.reshape(x, shape)

    def matrices(self, program: Program, x: Array, *others: Array, found: Any = None) -> Array:
        """`program` of grouped arrays, as products take it: a query's heads are neighbours."""
        batch, heads, sharing, length, width = x.shape
        shape, order = (self.sources, length * sharing, width), (0, 1, 3, 2, 4)
        if program is IDENTITY and x.dtype == self.narrow:
            return self.device.reshape(x.transpose(order), shape)
        result = self.device.empty((batch, heads, length, sharing, width), self.narrow)
        if found is None:
            self.device.evaluate(program, [x, *others], [result.transpose(order)], self.wide)
        else:
            self.device.search(program, x, result.transpose(order), found)
        return result.reshape(shape)

    def like(self, matrices: Array, x: Array | Layout) -> Array:
        """The inverse of `matrices`, with the shape and the type of `x`."""
        length, width = x.shape[-2:]
        apart = matrices.reshape((self.sources, length, matrices.shape[1] // length, width))
        ordered = self.device.as_type(apart.transpose((0, 2, 1, 3)), x.dtype)
        return self.device.reshape(ordered, x.shape)

    def blocks(self, count: int) -> Iterator[tuple[slice, int, Array, list[Array]]]:
        """From the last, which sees every key: rows, keys seen, `Scores`, and room for scores.

        There are `count` arrays of the wide type, and then as many of the narrow one.
        """
        op, sharing, device = self.op, self.sharing, self.device
        most = MOST_SCORES // (self.sources * sharing * self.keys)
        most = min(most, self.queries // _CAUSAL_BLOCKS) if op.causal else most
        size = min(max(most // QUERY_BLOCK, 1) * QUERY_BLOCK, self.queries)
        room = (self.sources * size * sharing * _aligned(self.keys),)
        rooms = [device.empty(room, self.wide) for _ in range(count)]
        rooms += [x if x.dtype == self.narrow else device.empty(room, self.narrow) for x in rooms]
        for start in reversed(range(0, self.queries, size)):
            stop = min(start + size, self.queries)
            seen = max(self.keys - (self.queries - stop), 0) if op.causal else self.keys
            shape = self.sources, (stop - start) * sharing, _aligned(seen)
            views = [each[: math.prod(shape)].reshape(shape)[:, :, :seen] for each in rooms]
            scores = struct(start, shape[1], seen, shape[2])
            yield slice(start * sharing, stop * sharing), seen, scores, views

    def launch(self, name: str, block: Array, scores: Array, *others: object) -> None:
        gpu, rows = self.device.gpu, scores.shape[0] * scores.shape[1]
        kernel = gpu.kernel("teams philox masks attention", name, S=self.narrow, T=self.wide)
        lanes, given = lanes_for(scores.shape[2], rows), (*self.masks, *self.dropout, scores)
        gpu.launch(kernel, rows * lanes, lanes, rows, self.sizes, block, *given, *others)

    def restore_flaws(self, found: Array, result: Array) -> None:
        device, dtype = self.device, result.dtype
        query, key, value, out = (
            (struct(self._heads, x.shape[-1], *[step // x.itemsize for step in x.strides]), x)
            for x in (*self.operands, self.grouped(result))
        )
        flaws, rows = (
            device.empty((self.sources, self.keys), U8._numpy),
            math.prod(result.shape[:-1]),
        )
        given = found, self.sizes
        device.launch_each(
            "masks flaws", "find_flaws", dtype, flaws.size, *given, *key, *value, flaws
        )
        arguments = *given, *self.masks, flaws, *query, *value, *out
        device.launch_each("masks flaws", "restore_flaws", dtype, rows, *arguments)

    def _mask(self, mask: Array) -> tuple[Array, Array]:
        """It, and where each head's part starts."""
        device, own = self.device, mask.shape[:-2]
        starts = device.run(Arange(math.prod(own), INDEX), 0, math.prod(mask.shape[-2:]))
        starts = device.broadcast(starts.reshape(own), self.batch)
        return device.contiguous(mask), device.contiguous(starts)


@kernel_for(Attend)
def _attend(op: Attend, device: CudaDevice, *operands: Any) -> tuple[Array, ...]:
    layout, of_statistics = op.infer(*operands)
    problem = _Problem(op, device, layout.dtype, *operands)
    found = device.full((), False, MASK) if problem.is_guarded else None
    program = _FINITE_AND_FLAW if problem.is_guarded else IDENTITY
    query, key, value = (problem.matrices(program, x, found=found) for x in problem.operands)
    sums = device.empty((*query.shape[:2], value.shape[2]), layout.dtype)
    for rows, seen, block, (scores, weights) in problem.blocks(1):
        multiply(device, query[:, rows], key[:, :seen], scores, (False, True), scale=op.scale)
        problem.launch("weigh", block, scores, weights)
        multiply(device, weights, value[:, :seen], sums[:, rows])
    result = device.contiguous(problem.like(sums, layout))
    if found is not None:
        problem.restore_flaws(found, result)
    # The backward pass works the softmax out again, and reads no statistics.
    return result, device.full(of_statistics.shape, 0, problem.wide)


@kernel_for(AttendBackward)
def _gradients(
    back: AttendBackward, device: CudaDevice, grad: Any, out: Any, statistics: Any, *operands: Any
) -> tuple[Array, ...]:
    # The scores' gradients would leave F16's range. TF32 has its digits, and F32's range.
    op, is_f16 = back.op, grad.dtype == F16._numpy
    problem = _Problem(op, device, F32._numpy if is_f16 else grad.dtype, *operands)
    product = partial(multiply, device, allow_tf32=is_f16)
    program = FINITE_OR_ZERO.program if problem.is_guarded else IDENTITY
    query, key, value = (problem.matrices(program, x) for x in problem.operands)
    given = map(problem.grouped, (grad, out) if problem.is_guarded else [grad])
    upstream = problem.matrices(FLAWED.program if problem.is_guarded else IDENTITY, *given)
    of_query, of_key, of_value = (device.empty(x.shape, problem.wide) for x in (query, key, value))
    of_mask = [
        device.full(x.shape, 0, x.dtype) for x in back.infer(grad, out, statistics, *operands)[3:]
    ]
    for number, (rows, seen, block, rooms) in enumerate(problem.blocks(2)):
        (scores, grads, weights, slopes), q, g = rooms, query[:, rows], upstream[:, rows]
        product(q, key[:, :seen], scores, (False, True), scale=op.scale)
        product(g, value[:, :seen], grads, (False, True))
        problem.launch("weigh_back", block, scores, grads, int(back.of_mask), weights, slopes)
        product(slopes, key[:, :seen], of_query[:, rows], scale=op.scale)
        product(slopes, q, of_key[:, :seen], (True, False), scale=op.scale, adds=number > 0)
        product(weights, g, of_value[:, :seen], (True, False), adds=number > 0)
        if of_mask and seen:
            _add_to_mask(problem, of_mask[0], rows, grads)
    return *map(problem.like, (of_query, of_key, of_value), operands), *of_mask


def _add_to_mask(problem: _Problem, of_mask: Array, rows: slice, of_scores: Array) -> None:
    device, sharing, (sources, count, seen) = problem.device, problem.sharing, of_scores.shape
    part = device.reshape(of_scores, (sources, count // sharing, sharing, seen))
    whole = of_mask.reshape((sources, sharing, *of_mask.shape[-2:]))[..., :seen]
    if whole.shape[2] == 1:
        device.add(whole[:, :, 0], reduce(Reduce("sum", (1,)), device, part))
    else:
        queries = slice(rows.start // sharing, rows.stop // sharing)
        device.write(whole[:, :, queries], part.transpose((0, 2, 1, 3)))


def _aligned(count: int) -> int:
    return -(-count // _ALIGNMENT) * _ALIGNMENT

"""A program as a C function `(operands, count)` over contiguous elements.

`operands` has a word for each input and then each output: an address, or a number. That is a
double if the program computes in floats, and otherwise an integer.
"""

from collections.abc import Sequence
from typing import Any, cast

from llvmlite import ir

from dfpy._backends.cpu.compiler.host import host
from dfpy._backends.cpu.compiler.lanes import (
    I8,
    I32,
    I64,
    Lanes,
    first_lanes,
    load,
    splat,
    store,
    vector_at,
)
from dfpy._backends.cpu.compiler.renderers import (
    FloatRenderer,
    IntegerRenderer,
    convert,
    element_type,
)
from dfpy._dtypes import FLOATS, INDEX, MASK, WIDE, StorageType
from dfpy._expressions.program import Program


def render(
    program: Program,
    dtype: StorageType,
    operand_types: Sequence[StorageType | None],
    symbol: str,
    streams: bool = False,
) -> str:
    """A loop that `streams` writes past the caches, and its outputs must start at a cache line."""
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64.as_pointer(), I64]), symbol)
    function.attributes.add("nounwind")
    table, count = function.args
    entry, test, whole, tail_test, tail, done = (function.append_basic_block() for _ in range(6))
    builder = ir.IRBuilder(entry)
    step = _Step(builder, program, dtype, operand_types, table, streams)
    builder.branch(test)

    builder.position_at_end(test)
    position = builder.phi(I64)
    following = builder.add(position, I64(step.width))
    position.add_incoming(I64(0), entry)
    builder.cbranch(builder.icmp_signed("<=", following, count), whole, tail_test)

    builder.position_at_end(whole)
    step.emit(position, mask=None)
    position.add_incoming(following, builder.block)
    builder.branch(test)

    # The last elements take the same instructions under a mask, and so get the same bits.
    builder.position_at_end(tail_test)
    builder.cbranch(builder.icmp_signed("<", position, count), tail, done)
    builder.position_at_end(tail)
    step.emit(position, first_lanes(builder, builder.sub(count, position), step.width))
    builder.branch(done)

    builder.position_at_end(done)
    builder.ret_void()
    return str(module)


class _Step:
    """Emits the program for one vector of elements."""

    def __init__(
        self,
        builder: Any,
        program: Program,
        dtype: StorageType,
        operand_types: Sequence[StorageType | None],
        table: Any,
        streams: bool,
    ) -> None:
        self.builder = builder
        self.program = program
        self.streams = streams
        # Two registers at a time hide the latency of a long chain of dependent instructions.
        self.width = 2 * host().vector_bytes // max(dtype.itemsize, 4)
        self.dtype, self.types = dtype, operand_types
        self.vector = ir.VectorType(element_type(dtype), self.width)
        self.operands = [
            self._operand(builder.load(builder.gep(table, [I64(position)])), storage)
            for position, storage in enumerate(operand_types)
        ]
        self._defined: tuple[Any, Any] | None = None

    def _operand(self, word: Any, storage: StorageType | None) -> Any:
        builder = self.builder
        if storage is not None:
            return builder.inttoptr(
                word, (I8 if storage == MASK else element_type(storage)).as_pointer()
            )
        given = WIDE if self.dtype in FLOATS else INDEX
        numbers = splat(builder, builder.bitcast(word, element_type(given)), self.width)
        return convert(builder, numbers, given, self.dtype)

    def emit(self, position: Any, mask: Any) -> None:
        input_count = len(self.program.reads)
        inputs = [self._load(at, position, mask) for at in range(input_count)]
        self._defined = self._defined or self._define([each.type for each in inputs])
        function, room = self._defined
        self.builder.call(function, [self.builder.bitcast(room, I8.as_pointer()), *inputs])
        results = self.builder.load(room)
        for at in range(input_count, len(self.operands)):
            self._store(self.builder.extract_value(results, at - input_count), at, position, mask)

    def _define(self, input_types: list[Any]) -> tuple[Any, Any]:
        """The program as a function of vectors, and the room in which it leaves its results.

        LLVM copies it into the loop and the tail far faster than it could be written twice.
        """
        signature = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), *input_types])
        function = ir.Function(self.builder.module, signature, "program")
        function.attributes.add("alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        room, *inputs = function.args
        blank = Lanes(builder, self.vector(None))
        renderer = (
            FloatRenderer(blank) if self.dtype in FLOATS else IntegerRenderer(blank, self.dtype)
        )
        results = self.program.evaluate([Lanes(builder, each) for each in inputs], renderer)
        packed = ir.LiteralStructType([result.value.type for result in results])(None)
        for number, result in enumerate(results):
            packed = builder.insert_value(packed, result.value, number)
        builder.store(packed, builder.bitcast(room, packed.type.as_pointer()))
        builder.ret_void()
        with self.builder.goto_entry_block():
            return function, self.builder.alloca(packed.type)

    def _load(self, at: int, position: Any, mask: Any) -> Any:
        """In the program's type, unless it is a mask."""
        builder, operand, storage = self.builder, self.operands[at], self.types[at]
        if storage is None:
            return operand
        value = load(builder, vector_at(builder, operand, self.width, position), mask)
        if storage == MASK:
            return builder.icmp_unsigned("!=", value, value.type(None))
        return convert(builder, value, storage, self.dtype)

    def _store(self, value: Any, at: int, position: Any, mask: Any) -> None:
        builder, storage = self.builder, cast("StorageType", self.types[at])
        address = vector_at(builder, self.operands[at], self.width, position)
        is_mask = value.type.element == element_type(MASK)
        value = convert(builder, value, MASK if is_mask else self.dtype, storage)
        if storage == MASK:
            value = builder.zext(value, address.type.pointee)
        if mask is None and self.streams and storage == self.dtype and storage.itemsize >= 4:
            streamed = builder.store(value, address, align=host().vector_bytes)
            streamed.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))
        else:
            store(builder, value, address, mask)

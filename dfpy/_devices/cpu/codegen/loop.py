"""A program as a C function `(operands, count)` over contiguous elements.

`operands` has a word for each input and then each output: an address, or a number as a double.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from dfpy._devices.cpu.codegen.lanes import (
    FLOAT_TYPES,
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
from dfpy._devices.cpu.codegen.primitives import VectorRenderer
from dfpy._devices.cpu.host import host
from dfpy._devices.interface import StorageType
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
        self.width = 2 * host().vector_bytes // dtype.itemsize
        self.vector = ir.VectorType(FLOAT_TYPES[dtype.itemsize], self.width)
        self.operands = [
            self._operand(builder.load(builder.gep(table, [I64(position)])), storage)
            for position, storage in enumerate(operand_types)
        ]
        self._defined: tuple[Any, Any] | None = None

    def _operand(self, word: Any, storage: StorageType | None) -> Any:
        if storage is None:
            number = self.builder.bitcast(word, FLOAT_TYPES[8])
            return self._convert(splat(self.builder, number, self.width), self.vector)
        element = FLOAT_TYPES[storage.itemsize] if storage.kind == "f" else I8
        return self.builder.inttoptr(word, element.as_pointer())

    def emit(self, position: Any, mask: Any) -> None:
        input_count = len(self.program.reads)
        inputs = [self._load(each, position, mask) for each in self.operands[:input_count]]
        self._defined = self._defined or self._define([each.type for each in inputs])
        function, room = self._defined
        self.builder.call(function, [self.builder.bitcast(room, I8.as_pointer()), *inputs])
        results = self.builder.load(room)
        for number, pointer in enumerate(self.operands[input_count:]):
            self._store(self.builder.extract_value(results, number), pointer, position, mask)

    def _define(self, input_types: list[Any]) -> tuple[Any, Any]:
        """The program as a function of vectors, and the room in which it leaves its results.

        LLVM copies it into the loop and the tail far faster than it could be written twice.
        """
        signature = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), *input_types])
        function = ir.Function(self.builder.module, signature, "program")
        function.attributes.add("alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        room, *inputs = function.args
        results = self.program.evaluate(
            [Lanes(builder, each) for each in inputs],
            VectorRenderer(Lanes(builder, self.vector(None))),
        )
        packed = ir.LiteralStructType([result.value.type for result in results])(None)
        for number, result in enumerate(results):
            packed = builder.insert_value(packed, result.value, number)
        builder.store(packed, builder.bitcast(room, packed.type.as_pointer()))
        builder.ret_void()
        with self.builder.goto_entry_block():
            return function, self.builder.alloca(packed.type)

    def _load(self, operand: Any, position: Any, mask: Any) -> Any:
        if operand.type == self.vector:
            return operand
        address = vector_at(self.builder, operand, self.width, position)
        stored = address.type.pointee
        value = load(self.builder, address, mask)
        if stored.element == I8:
            return self.builder.icmp_unsigned("!=", value, stored(None))
        return self._convert(value, self.vector)

    def _store(self, value: Any, pointer: Any, position: Any, mask: Any) -> None:
        address = vector_at(self.builder, pointer, self.width, position)
        stored = address.type.pointee
        is_mask = stored.element == I8
        value = self.builder.zext(value, stored) if is_mask else self._convert(value, stored)
        if mask is None and self.streams and stored == self.vector:
            streamed = self.builder.store(value, address, align=host().vector_bytes)
            streamed.set_metadata("nontemporal", self.builder.module.add_metadata([I32(1)]))
        else:
            store(self.builder, value, address, mask)

    def _convert(self, value: Any, to: Any) -> Any:
        order = list(FLOAT_TYPES.values())
        widening = order.index(to.element) - order.index(value.type.element)
        if widening == 0:
            return value
        return (self.builder.fpext if widening > 0 else self.builder.fptrunc)(value, to)

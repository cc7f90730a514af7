"""Compiles a Python function with Numba, taking its signature from its annotations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types

from dfpy._devices.cpu.codegen.lanes import I8, I32, I64
from dfpy._devices.cpu.kernels.translation import make_callable, translate

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Pointer(Protocol[T]):
    def __getitem__(self, position: int, /) -> T: ...
    def __setitem__(self, position: int, value: T, /) -> None: ...


class Strided(NamedTuple, Generic[T]):
    """An array argument. Its strides are in bytes."""

    data: Pointer[T]
    rank: int
    shape: Pointer[int]
    strides: Pointer[int]


Words: TypeAlias = Pointer[int]
RemainingSlots: TypeAlias = Pointer[int]
Floats: TypeAlias = Pointer[float]  # of the element type that the kernel is compiled for
FloatArray: TypeAlias = Strided[float]
DoubleArray: TypeAlias = Strided[float]
IntArray: TypeAlias = Strided[int]


def helper(function: F) -> F:
    """Make a function callable from kernels."""
    make_callable(function)
    return function


def reordering_helper(function: F) -> F:
    """A helper whose sums may be reordered, as vectorising them needs. NaN and inf still hold."""
    make_callable(function, fastmath={"reassoc"})
    return function


def to_llvm(function: Callable[..., Any], element: str, symbol: str) -> str:
    """LLVM source that defines `symbol`.

    A function that starts with `(task, tasks, scratch)` becomes a kernel as `abi` describes it.
    Any other becomes a C function of words.
    """
    annotations = dict(function.__annotations__)
    returns_word = annotations.pop("return") == "int"
    known = _numba_types(getattr(types, element))
    signature = tuple(known[annotation] for annotation in annotations.values())

    compiled, linked = translate(function, signature)

    module = ir.Module()
    convention = compiled.target_context.call_conv
    inner_type = convention.get_function_type(compiled.signature.return_type, signature)
    inner = ir.Function(module, inner_type, compiled.fndesc.mangled_name)
    if next(iter(annotations)) == "task":
        _wrap_kernel(inner, symbol, takes_remaining="RemainingSlots" in annotations.values())
    else:
        _wrap_plain(inner, symbol, returns_word)
    linked.link_in(llvm.parse_assembly(str(module)))
    return str(linked)


def _numba_types(element: Any) -> dict[str, Any]:
    words = types.CPointer(types.int64)

    def array(of: Any) -> Any:
        return types.NamedTuple((types.CPointer(of), types.int64, words, words), Strided)

    return {
        "int": types.int64,
        "float": types.float64,
        "Words": words,
        "RemainingSlots": words,
        "Floats": types.CPointer(element),
        "FloatArray": array(element),
        "DoubleArray": array(types.float64),
        "IntArray": array(types.int64),
    }


def _call_numba(builder: Any, inner: Any, arguments: list[Any]) -> Any:
    """Numba's functions take places for their result and their exception first."""
    result, exception = (builder.alloca(each.type.pointee) for each in inner.args[:2])
    builder.call(inner, [result, exception, *arguments])
    return result


def _wrap_kernel(inner: Any, symbol: str, takes_remaining: bool) -> None:
    signature = ir.FunctionType(ir.VoidType(), [I64.as_pointer(), I64, I64, I8.as_pointer()])
    outer = ir.Function(inner.module, signature, symbol)
    builder = ir.IRBuilder(outer.append_basic_block())
    slots, task, tasks, scratch = outer.args
    arguments = [task, tasks, builder.bitcast(scratch, inner.args[4].type)]
    for position, parameter in enumerate(inner.args[5:]):
        slot = builder.gep(slots, [I32(position)])
        if takes_remaining and parameter is inner.args[-1]:
            arguments.append(slot)
        else:
            arguments.append(builder.load(builder.bitcast(slot, parameter.type.as_pointer())))
    _call_numba(builder, inner, arguments)
    builder.ret_void()


def _wrap_plain(inner: Any, symbol: str, returns_word: bool) -> None:
    signature = ir.FunctionType(I64, [parameter.type for parameter in inner.args[2:]])
    outer = ir.Function(inner.module, signature, symbol)
    builder = ir.IRBuilder(outer.append_basic_block())
    result = _call_numba(builder, inner, list(outer.args))
    builder.ret(builder.load(result) if returns_word else I64(0))

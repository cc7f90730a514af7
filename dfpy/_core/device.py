"""A device: its memory, its pointwise programs, and its table of kernels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import wraps
from types import EllipsisType
from typing import TYPE_CHECKING, Any, ClassVar, Final, TypeAlias, TypeVar, cast, final

import numpy as np

from dfpy._dtypes import HALVES, MASK, StorageType, computing_type
from dfpy._expressions.numpy import NumPyRenderer
from dfpy._expressions.program import Program

if TYPE_CHECKING:
    from dfpy._core.primitive import Primitive

# A NumPy array, or another library's with the same attributes. Never a NumPy scalar.
Array: TypeAlias = np.ndarray[tuple[int, ...], np.dtype[Any]]
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = tuple[int, ...]  # sorted
Index: TypeAlias = tuple[int | slice | EllipsisType | None, ...]
# A function and its arguments. It cannot fail and runs no Python code, so no signal interrupts it.
Call: TypeAlias = tuple[Any, ...]
DO_NOTHING: Final[Call] = (tuple,)
# Of a primitive, its device, and the operands' arrays and numbers.
Kernel: TypeAlias = Callable[..., Any]
K = TypeVar("K", bound=Kernel)
# Of a primitive and its operands' values: its results by other primitives, or `None` to decline.
Lowering: TypeAlias = Callable[..., Any]

DLPACK_HOST: Final = 1
DLPACK_CUDA: Final = 2

quiet: Final = np.errstate(all="ignore")


class Device(ABC):
    """Where a tensor's numbers are kept. A device equals its name: `x.device == "cpu"`."""

    name: str
    """`"cpu"`, `"cuda:0"` and so on, as `device=` takes it."""

    allow_tf32: bool = False
    """Whether F32 products and convolutions on a GPU may round operands to 11 bits, for speed."""

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return self is other or self.name == other

    def __hash__(self) -> int:
        return hash(self.name)

    @abstractmethod
    def empty_cache(self) -> None:
        """Give back the memory that is being kept for reuse."""

    def synchronize(self) -> None:  # noqa: B027
        """Wait for the work that is queued on a GPU, and raise any error that it has met."""


@final
class Kernels(dict["type[Primitive]", Kernel]):
    """What computes each primitive: a device's own kernel, or else the primitive's fallback."""

    def __init__(self, *, is_host: bool) -> None:
        self._own: dict[type, Kernel] = {}
        self._is_host = is_host

    def register(self, *primitives: type[Primitive]) -> Callable[[K], K]:
        """The kernel serves their subclasses too."""

        def decorate(kernel: K) -> K:
            self._own.update(dict.fromkeys(primitives, kernel))
            return kernel

        return decorate

    def __missing__(self, kind: type[Primitive]) -> Kernel:
        own = (self._own[base] for base in kind.__mro__ if base in self._own)
        return self.setdefault(kind, next(own, None) or kind.fallback(is_host=self._is_host))


class Backend(Device):
    """As it stands, a device in the host's memory that computes by each primitive's reference.

    Callers have checked shapes and types. Arrays may have any strides, and no primitive writes to
    its operands, or warns about NaN or overflow.
    """

    kernels = Kernels(is_host=True)
    # Whether a bad index is reported only at the next read, and no state may change until then.
    defers_errors = False
    runs_deferred = False  # whether the kernels of norms' gradients take a `Deferred`
    attends_in_halves = False  # whether attention's kernels take the 16-bit floats
    # What `jit` compiles in place of some primitives, so that their parts can be fused.
    lowerings: ClassVar[dict[type, Lowering]] = {}

    def __init__(self, name: str) -> None:
        self.name = name

    def run(self, op: Primitive, *operands: Array | float) -> Any:
        """For a kernel that is made of other primitives."""
        return self.kernels[type(op)](op, self, *operands)

    def reference(self, op: Primitive, *operands: Array | float) -> Any:
        """For the work that a kernel declines."""
        return op.compute(self, *operands)

    def empty(self, shape: Shape, dtype: StorageType) -> Array:
        """Results are allocated here, so that a device can pool and limit its memory."""
        return np.empty(shape, dtype)

    def empty_cache(self) -> None:
        pass

    @quiet
    def full(self, shape: Shape, value: float, dtype: StorageType) -> Array:
        result = self.empty(shape, dtype)
        result.fill(value)
        return result

    def copy(self, array: Array, dtype: StorageType) -> Array:
        """A contiguous copy, converted to `dtype`."""
        result = self.empty(array.shape, dtype)
        self.write(result, array)
        return result

    def as_type(self, array: Array, dtype: StorageType) -> Array:
        return array if array.dtype == dtype else self.copy(array, dtype)

    def contiguous(self, array: Array) -> Array:
        """The array itself, or a copy if its elements are not in row-major order."""
        return array if array.flags.c_contiguous else self.copy(array, array.dtype)

    @quiet
    def write(self, target: Array, source: Array) -> None:
        target[...] = source

    @quiet
    def add(self, target: Array, source: Array) -> None:
        target += source

    def reshape(self, array: Array, shape: Shape) -> Array:
        return array.reshape(shape)

    def broadcast(self, array: Array, shape: Shape) -> Array:
        """Stretch axes of size 1 and add leading ones."""
        return np.broadcast_to(array, shape)

    def index(self, array: Array, index: Index) -> Array:
        # Without an ellipsis, an index on every axis would give a scalar.
        return array[index if ... in index else (*index, ...)]

    def restride(self, array: Array, shape: Shape, strides: Shape, offset: int) -> Array:
        """Any view of a contiguous array, by strides and an offset in bytes."""
        return np.ndarray(shape, array.dtype, array, offset, strides)

    def address(self, array: Array) -> int:
        start: int = array.__array_interface__["data"][0]
        return start

    def map(
        self, program: Program, operands: Sequence[Array | float], shape: Shape, dtype: StorageType
    ) -> Sequence[Array]:
        """Evaluate `program` in `dtype` at each element. Array operands all have `shape`."""
        storage = MASK if program.gives_masks else dtype
        outputs = [self.empty(shape, storage) for _ in program.outputs]
        self.evaluate(program, operands, outputs, computing_type(dtype))
        return outputs

    @quiet
    def evaluate(
        self,
        program: Program,
        operands: Sequence[Array | float],
        outputs: Sequence[Array],
        dtype: StorageType,
    ) -> None:
        """In `dtype`, whatever the types and strides of the operands and the outputs."""
        renderer = NumPyRenderer(dtype)
        results = program.evaluate([renderer.load(operand) for operand in operands], renderer)
        for output, result in zip(outputs, results, strict=True):
            output[...] = result

    def plan_update(
        self, program: Program, state: list[Array], others: Sequence[Array | float], reusable: bool
    ) -> tuple[Sequence[Array], Call]:
        """Prepare to replace the contiguous `state` by `program` of it and `others`.

        Returns the arrays that will hold the outputs, which are `state` itself only if it is
        `reusable`, and a call that fills them. All that can fail happens before this returns.
        """
        outputs = [self.empty(array.shape, array.dtype) for array in state]
        self.evaluate(program, [*state, *others], outputs, computing_type(state[0].dtype))
        return outputs, DO_NOTHING

    def from_host(self, array: Array, dtype: StorageType) -> Array:
        """A contiguous copy of a NumPy array."""
        return self.copy(array, dtype)

    def to_host(self, array: Array) -> Array:
        """The numbers as a NumPy array, which may share their memory."""
        return array

    def from_device(self, source: Backend, array: Array, dtype: StorageType) -> Array:
        """A contiguous copy of another device's array."""
        return self.from_host(source.to_host(array), dtype)

    def adopt(self, foreign: Any, dtype: StorageType) -> Array | None:
        """A contiguous copy of a DLPack exporter, or `None` if it must come by way of the host."""
        return None

    def dlpack_device(self) -> tuple[int, int]:
        return DLPACK_HOST, 0

    def to_dlpack(self, array: Array, *, copy: bool, **request: Any) -> Any:
        """A capsule, for the other keywords of `__dlpack__`."""
        return (array.copy() if copy else read_only(array)).__dlpack__(**request)


def in_computing_type(kernel: K) -> K:
    """For a kernel that lacks the 16-bit floats, or would round them at each of several steps."""

    @wraps(kernel)
    def widening(op: Primitive, device: Backend, first: Array, *others: Array) -> Any:
        if first.dtype not in HALVES:
            return kernel(op, device, first, *others)
        wide = computing_type(first.dtype)
        operands = [device.copy(x, wide) if x.dtype in HALVES else x for x in (first, *others)]
        return device.copy(kernel(op, device, *operands), first.dtype)

    return cast("K", widening)


def read_only(array: Array) -> Array:
    """By way of a memoryview, so that the host's array cannot be made writable again."""
    bits = array.view(f"u{array.itemsize}")  # a memoryview knows no bfloat16
    return np.asarray(bits.data.toreadonly()).view(array.dtype)

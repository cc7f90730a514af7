"""A GPU's memory and its pointwise programs, and finding the GPUs."""

import importlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Final

import numpy as np

from dfpy._backends.cuda.cublas import Cublas
from dfpy._backends.cuda.gpu import Faults, Gpu
from dfpy._backends.cuda.plans import forms_of, plan_map
from dfpy._core.device import DLPACK_CUDA, Array, Backend, Call, Index, K, Kernels, Lowering, Shape
from dfpy._core.primitive import Primitive, as_constant
from dfpy._core.value import Value
from dfpy._dtypes import INDEX, INTEGERS, StorageType, computing_type, storage_of
from dfpy._errors import DeviceError, how_to_install
from dfpy._expressions.nodes import inputs
from dfpy._expressions.program import Program
from dfpy._ir.tracer import strides_after_reshape
from dfpy._ops.pointwise import ADD

IDENTITY: Final = Program(*inputs(1))
_FARTHEST: Final = 1 << 62


class CudaDevice(Backend):
    """CuPy's own kernels only sort and scan. An F64 scalar may stand in for a number."""

    kernels = Kernels(is_host=False)
    lowerings: ClassVar[dict[type, Lowering]] = {}
    attends_in_halves = True
    defers_errors = True

    def __init__(self, cupy: Any, index: int) -> None:
        super().__init__(f"cuda:{index}")
        self.gpu = Gpu(cupy, index)
        self.faults, self.cublas = Faults(self.gpu), Cublas(self.gpu)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return self.name in (other, f"{other}:0")
        return other is self

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[object, ...]:
        return cuda_device, ("unpickling", self.gpu.index)

    def empty(self, shape: Shape, dtype: StorageType) -> Array:
        return self.gpu.empty(shape, dtype)

    def empty_cache(self) -> None:
        self.gpu.empty_cache()

    def synchronize(self) -> None:
        self.faults.read()

    def from_host(self, array: Array, dtype: StorageType) -> Array:
        return self.gpu.upload(array, dtype)

    def to_host(self, array: Array) -> Array:
        return self.faults.read(self.contiguous(array))[0]

    def from_device(self, source: Backend, array: Array, dtype: StorageType) -> Array:
        if not isinstance(source, CudaDevice):
            return super().from_device(source, array, dtype)
        dense: Any = source.copy(array, dtype) if array.dtype != dtype else source.contiguous(array)
        result = self.empty(array.shape, dtype)
        source.synchronize()  # a fault must not get past the GPU that knows of it
        if result.size:
            with self.gpu.selected():
                _pointer(result).copy_from_device_async(dense.data, result.nbytes)
            self.gpu.keep_until_done(dense)
        return result

    def adopt(self, foreign: Any, dtype: StorageType) -> Array | None:
        if tuple(foreign.__dlpack_device__()) != self.dlpack_device():
            return None
        with self.gpu.selected():
            array = self.gpu.cupy.from_dlpack(foreign)
        # Only the host can tell whether the numbers fit an integer type.
        if storage_of(array.dtype) is None or (
            dtype in INTEGERS and not np.can_cast(array.dtype, dtype)
        ):
            return None
        result = self.copy(array, dtype)
        self.gpu.keep_until_done(array)
        return result

    def dlpack_device(self) -> tuple[int, int]:
        return DLPACK_CUDA, self.gpu.index

    def to_dlpack(self, array: Array, *, copy: bool, **request: Any) -> Any:
        exported = self.copy(array, array.dtype) if copy else array
        self.synchronize()
        with self.gpu.selected():
            return exported.__dlpack__(copy=None if copy else False, **request)

    def full(self, shape: Shape, value: float, dtype: StorageType) -> Array:
        result = self.empty(shape, dtype)
        self.fill(result, value)
        return result

    def fill(self, target: Array, value: float) -> None:
        self.evaluate(IDENTITY, [value], [target], np.dtype(type(value)))

    def reshape(self, array: Array, shape: Shape) -> Array:
        if array.flags.c_contiguous:
            return array.reshape(shape)
        strides = strides_after_reshape(array.shape, array.strides, array.itemsize, shape)
        if strides is None:
            return self.copy(array, array.dtype).reshape(shape)
        return self.restride(array, shape, strides, 0)

    def broadcast(self, array: Array, shape: Shape) -> Array:
        view: Array = self.gpu.cupy.broadcast_to(array, shape)
        return view

    def index(self, array: Array, index: Index) -> Array:
        try:
            return super().index(array, index)
        except OverflowError:  # unlike NumPy, CuPy does not clip a slice to 64 bits
            return super().index(array, tuple(map(_clipped, index)))

    def address(self, array: Array) -> int:
        address: int = _pointer(array).ptr
        return address

    def restride(self, array: Array, shape: Shape, strides: Shape, offset: int) -> Array:
        return self.reinterpret(array, shape, array.dtype, strides, offset)

    def reinterpret(
        self,
        array: Array,
        shape: Shape,
        dtype: StorageType,
        strides: Shape | None = None,
        offset: int = 0,
    ) -> Array:
        # The view must refer to `array` itself, or an update would take that to be unshared.
        cuda = self.gpu.cupy.cuda
        memory = cuda.UnownedMemory(self.address(array), array.nbytes, array, self.gpu.index)
        pointer = cuda.MemoryPointer(memory, offset if memory.ptr else 0)
        view: Array = self.gpu.cupy.ndarray(shape, dtype, pointer, strides)
        return view

    def write(self, target: Array, source: Array) -> None:
        dtype = INDEX if source.dtype in INTEGERS else computing_type(source.dtype)
        self.evaluate(IDENTITY, [source], [target], dtype)

    def add(self, target: Array, source: Array) -> None:
        self.evaluate(ADD.program, [target, source], [target], computing_type(target.dtype))

    def evaluate(
        self,
        program: Program,
        operands: Sequence[Array | float],
        outputs: Sequence[Array],
        dtype: StorageType,
    ) -> None:
        gpu, arguments = self.gpu, (*operands, *outputs)
        forms = forms_of(gpu.array_type, arguments)
        gpu.launch(*plan_map(gpu, program, outputs[0].shape, dtype, "map", *forms), *arguments)

    def stepping(
        self, program: Program, operands: list[Array], outputs: list[Array], dtype: StorageType
    ) -> Callable[[int], None]:
        """`evaluate`, for the place along the arrays' first axis that the result is called with."""
        gpu, arrays = self.gpu, (*operands, *outputs)
        forms = [(each.dtype, each.strides[1:]) for each in arrays]
        plan = plan_map(gpu, program, outputs[0].shape[1:], dtype, "map", *forms)
        return lambda place: gpu.launch(*plan, *[each[place] for each in arrays])

    def search(self, program: Program, operand: Array, output: Array, found: Array) -> None:
        """Writes the program's first output, and sets `found` if its second is ever true."""
        gpu, dtype = self.gpu, computing_type(operand.dtype)
        forms = forms_of(gpu.array_type, (operand, output))
        plan = plan_map(gpu, program, output.shape, dtype, "search", *forms)
        gpu.launch(*plan, operand, output, found)

    def plan_update(
        self, program: Program, state: list[Array], others: Sequence[Array | float], reusable: bool
    ) -> tuple[Sequence[Array], Call]:
        gpu, shape, dtype = self.gpu, state[0].shape, computing_type(state[0].dtype)
        outputs = state if reusable else [self.empty(shape, array.dtype) for array in state]
        arguments = (*state, *others, *outputs)
        plan = plan_map(gpu, program, shape, dtype, "update", *forms_of(gpu.array_type, arguments))
        return outputs, gpu.launching(*plan, *arguments, self.faults.record)

    def launch_each(
        self, files: str, name: str, dtype: StorageType, count: int, *arguments: object
    ) -> None:
        """A kernel for `dtype` that takes `count`, and has a thread for each."""
        kernel = self.gpu.kernel(files, name, S=dtype, T=computing_type(dtype))
        self.gpu.launch(kernel, count, count, *arguments)

    def spread(self, array: Array, shape: Shape, axes: Shape) -> Array:
        """A view of `shape` that repeats `array` along the new `axes`."""
        index = tuple([None if axis in axes else slice(None) for axis in range(len(shape))])
        return self.broadcast(self.index(array, index), shape)


kernel_for: Final = CudaDevice.kernels.register


def lowering_for(primitive: type[Primitive]) -> Callable[[K], K]:
    def decorate(lowering: K) -> K:
        CudaDevice.lowerings[primitive] = lowering
        return lowering

    return decorate


def lowered_always(primitive: type[Primitive]) -> Callable[[K], K]:
    """The lowering is the kernel too. Where it declines, the decomposition is."""

    def decorate(lowering: K) -> K:
        @kernel_for(primitive)
        def kernel(op: Primitive, device: CudaDevice, *arrays: Array) -> Any:
            operands = [Value(array, device) for array in arrays]
            result = lowering(op, *operands) or op.decompose(as_constant, *operands)
            return result.data if type(result) is Value else tuple([x.data for x in result])

        return lowering_for(primitive)(lowering)

    return decorate


def _pointer(array: Any) -> Any:
    return array.data


def _clipped(part: Any) -> Any:
    if not isinstance(part, slice):
        return part
    return slice(
        *[n and max(-_FARTHEST, min(n, _FARTHEST)) for n in (part.start, part.stop, part.step)]
    )


_INSTALL: Final = f"{how_to_install('cuda13')}, or with cuda12 if the driver is older than 580"


OPENED: dict[int, CudaDevice] = {}
_opening: Final = threading.Lock()


def cuda_device(operation: str, index: int) -> CudaDevice:
    with _opening:
        if index not in OPENED:
            OPENED[index] = _open(f"{operation}: cannot use cuda:{index}", index)
        return OPENED[index]


def _open(failure: str, index: int) -> CudaDevice:
    try:
        cupy: Any = importlib.import_module("cupy")
    except ImportError as error:
        raise DeviceError(f"{failure}, since CuPy cannot be imported. {_INSTALL}.") from error
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise DeviceError(
            f"{failure}, since CUDA finds no GPU or no driver that is new enough ({error}). "
            'Install NVIDIA\'s driver and check nvidia-smi, or use "cpu" or "auto".'
        ) from error
    if index >= count:
        names = ", ".join(f'"cuda:{each}"' for each in range(count)) or '"cpu"'
        raise DeviceError(f"{failure}, since there is no such GPU. Use {names}.")
    try:
        return CudaDevice(cupy, index)
    except DeviceError as error:
        raise DeviceError(f"{failure}, since {error}") from None
    except (RuntimeError, OSError, ImportError) as error:
        raise DeviceError(
            f"{failure}, since the GPU, NVRTC or cuBLAS did not start ({error}). {_INSTALL}."
        ) from error


def claim_gpu(number: int) -> CudaDevice | None:
    """The GPU of this machine's `number`th process, if there is any. No other GPU is touched."""
    try:
        cupy: Any = importlib.import_module("cupy")
        count = cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError):
        return None
    if not count:
        return None
    # A scheduler may show each process only its own GPU.
    index = number % count
    # Each call goes back to the current GPU when it is done, and would take memory there.
    cupy.cuda.runtime.setDevice(index)
    return cuda_device("distributed.device", index)

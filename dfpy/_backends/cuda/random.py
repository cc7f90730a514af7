"""Random numbers, made on the GPU from the stream that the CPU uses."""

from dfpy._backends.cuda.device import CudaDevice, kernel_for
from dfpy._core.device import Array
from dfpy._dtypes import WIDE, computing_type, info
from dfpy._ops.gamma_samples import GAMMA_TRIES, LogGammaSample
from dfpy._ops.random import Dropout, Random


@kernel_for(Random)
def _random(op: Random, device: CudaDevice, key: Array) -> Array:
    per_thread = 16 // computing_type(op.layout.dtype).itemsize
    digits = [info(op.layout.dtype).digits] if op.name == "uniform" else []
    return _draw(device, op.name, per_thread, key, device.empty(*op.layout), *digits)


@kernel_for(Dropout)
def _dropout(op: Dropout, device: CudaDevice, x: Array, key: Array) -> Array:
    result = device.empty(x.shape, x.dtype)
    return _draw(device, "dropout", 4, key, result, device.contiguous(x), *op.settings())


@kernel_for(LogGammaSample)
def _log_gamma(op: LogGammaSample, device: CudaDevice, concentration: Array, key: Array) -> Array:
    return _draw(device, "log_gamma", 1, key, device.copy(concentration, WIDE), GAMMA_TRIES)


def _draw(
    device: CudaDevice, name: str, per_thread: int, key: Array, result: Array, *arguments: object
) -> Array:
    wide = computing_type(result.dtype)
    kernel = device.gpu.kernel("philox random", name, S=result.dtype, T=wide)
    threads = -(-result.size // per_thread)
    device.gpu.launch(kernel, threads, result.size, device.contiguous(key), *arguments, result)
    return result

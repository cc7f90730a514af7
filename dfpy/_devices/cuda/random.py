"""Random numbers, made on the GPU from the stream that the CPU uses."""

from dfpy._devices.array_module.random import GAMMA_TRIES, dropout_settings
from dfpy._devices.cuda.storage import CudaStorage
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._devices.interface.random import Distribution
from dfpy._dtypes import F64, computing_type


class CudaRandom(CudaStorage):
    def random(
        self, distribution: Distribution, shape: Shape, dtype: StorageType, key: Array
    ) -> Array:
        result = self.empty(shape, dtype)
        self._draw(distribution, 16 // computing_type(dtype).itemsize, key, result)
        return result

    def dropout(self, array: Array, probability: float, key: Array) -> Array:
        result = self.empty(array.shape, array.dtype)
        self._draw(
            "dropout", 4, key, result, self.contiguous(array), *dropout_settings(probability)
        )
        return result

    def log_gamma_samples(self, concentration: Array, key: Array) -> Array:
        result = self.copy(concentration, F64._numpy)
        self._draw("log_gamma", 1, key, result, GAMMA_TRIES)
        return result

    def _draw(
        self, name: str, per_thread: int, key: Array, result: Array, *arguments: object
    ) -> None:
        kernel = self._gpu.kernel("random", name, S=result.dtype, T=computing_type(result.dtype))
        threads = -(-result.size // per_thread)
        self._gpu.launch(kernel, threads, result.size, self.contiguous(key), *arguments, result)

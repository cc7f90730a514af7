"""Random numbers.

Philox is from Salmon, Moraes, Dror and Shaw (2011), and the gamma sampler from Marsaglia and
Tsang (2000).
"""

import math
from typing import Final

import numpy as np

from dfpy._devices.array_module.storage import ArrayStorage, quiet
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._devices.interface.random import Distribution
from dfpy._dtypes import F64, computing_type

_LOW_HALF: Final = (1 << 32) - 1
# More than 95% of tries are accepted, so fewer than one sample in 10^18 keeps a rejected one.
GAMMA_TRIES: Final = 14


def dropout_settings(probability: float) -> tuple[int, float]:
    """The least word that keeps an element, and what then multiplies it."""
    return math.ceil(probability * 2**32), 1 / (1 - probability) if probability < 1 else 0.0


class ArrayRandom(ArrayStorage):
    @quiet
    def random(
        self, distribution: Distribution, shape: Shape, dtype: StorageType, key: Array
    ) -> Array:
        result, wide = self.empty(shape, dtype), computing_type(dtype)
        size, width = result.size, 8 * wide.itemsize
        bits = self._bits(key, size + size % 2, width)
        if distribution == "uniform":
            digits = np.finfo(dtype).nmant + 1  # rounding more of them could give 1
            numbers = (bits >> (width - digits)) * 2.0**-digits
        else:
            u, v = self.copy(self.copy(_above_zero(bits, width), wide), F64._numpy).reshape(-1, 2).T
            xp, angle = self._xp, 2 * math.pi * (v - 0.5)
            numbers = (xp.sqrt(-2 * xp.log(u)) * xp.stack([xp.cos(angle), xp.sin(angle)])).T.ravel()
        result[...] = numbers[:size].reshape(shape)
        return result

    @quiet
    def dropout(self, array: Array, probability: float, key: Array) -> Array:
        least, scale = dropout_settings(probability)
        scaled = self.copy(array, computing_type(array.dtype))
        scaled *= scale
        kept = self._bits(key, array.size, 32).reshape(array.shape) >= least
        return self.copy(self._xp.where(kept, scaled, 0), array.dtype)

    @quiet
    def log_gamma_samples(self, concentration: Array, key: Array) -> Array:
        """Try `t` of element `i` takes the four F64 numbers from 4 * (t * size + i) on."""
        xp, a = self._xp, self.copy(concentration, F64._numpy).ravel()
        d = xp.where(a < 1, a + 1, a) - 1 / 3
        result, is_settled = xp.log(d), xp.zeros(a.shape, bool)
        for attempt in range(GAMMA_TRIES):
            bits = self._bits(key, 4 * a.size, 64, first_block=2 * a.size * attempt)
            radial, angular, test, boost = _above_zero(bits, 64).reshape(-1, 4).T
            normal = xp.sqrt(-2 * xp.log(radial)) * xp.cos(2 * math.pi * angular)
            step = normal / (3 * xp.sqrt(d))
            log_cube = 3 * xp.log1p(step)
            bound = normal * normal / 2 + d * (log_cube - step * (3 + step * (3 + step)))
            is_accepted = (xp.log(test) < bound) & ~is_settled
            sample = xp.log(d) + log_cube + xp.where(a < 1, xp.log(boost) / a, 0)
            result, is_settled = xp.where(is_accepted, sample, result), is_settled | is_accepted
        result = xp.where((a > 0) & (a < math.inf), result, math.nan)
        return self._array(result, F64._numpy).reshape(concentration.shape)

    def _bits(self, key: Array, count: int, width: int, first_block: int = 0) -> Array:
        """`count` integers of 32 or 64 bits from the key's stream."""
        xp, blocks = self._xp, -(-count * width // 128)
        counter = xp.arange(first_block, first_block + blocks, dtype=xp.uint64)
        k0, k1, c, d = key.astype(xp.uint64).reshape(-1, 1)
        a, b = counter & _LOW_HALF, counter >> 32
        for _ in range(10):
            p, q = a * 0xD2511F53, c * 0xCD9E8D57
            a, b, c, d = (q >> 32) ^ b ^ k0, q & _LOW_HALF, (p >> 32) ^ d ^ k1, p & _LOW_HALF
            k0, k1 = (k0 + 0x9E3779B9) & _LOW_HALF, (k1 + 0xBB67AE85) & _LOW_HALF
        integers = [a, b, c, d] if width == 32 else [a | b << 32, c | d << 32]
        bits: Array = xp.stack(integers, 1).ravel()[:count]
        return bits


def _above_zero(bits: Array, width: int) -> Array:
    """Uniform numbers that keep every bit near 0, where it makes the tails of a logarithm."""
    return ((bits >> 1) + 0.5) * 2.0 ** (1 - width)

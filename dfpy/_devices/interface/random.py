"""Random numbers, as pure functions of a key: an I64 array of four 32-bit words.

Block `i` of a key's stream is the four words that Philox4x32-10 gives for the key's first two words
and the counter (low half of i, high half of i, the key's last two words). Elements take words in
row-major order: two each for F64 numbers, low word first, and otherwise one.
"""

from abc import ABC, abstractmethod
from typing import Final, Literal, TypeAlias

from dfpy._devices.interface.arrays import Array, Shape, StorageType

Distribution: TypeAlias = Literal["normal", "uniform"]

KEY_WORDS: Final = 4


class Random(ABC):
    @abstractmethod
    def random(
        self, distribution: Distribution, shape: Shape, dtype: StorageType, key: Array
    ) -> Array:
        """A uniform number is its words' highest bits. Normal pairs come by Box-Muller."""

    @abstractmethod
    def dropout(self, array: Array, probability: float, key: Array) -> Array:
        """0 where an element's one word is below `probability` * 2^32, and scaled up elsewhere."""

    @abstractmethod
    def log_gamma_samples(self, concentration: Array, key: Array) -> Array:
        """The logarithms of standard gamma samples, in F64. NaN unless 0 < concentration < inf."""

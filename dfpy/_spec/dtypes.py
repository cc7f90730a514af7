"""The table of element types. Nothing else tells them apart by name or by NumPy's letter codes."""

from enum import Flag, auto
from typing import Final, NamedTuple


class Kind(Flag):
    """A class of element types. An operation takes one, or several."""

    FLOAT = auto()
    INT = auto()
    BOOL = auto()
    NUMBER = FLOAT | INT
    ANY = NUMBER | BOOL


class ElementType(NamedTuple):
    name: str  # in dfpy, and in a safetensors file, which has it in capitals
    kind: Kind
    numpy: str
    computed_in: str  # the type in which arithmetic on it is done
    cuda: str
    lowest: float  # of its finite values
    highest: float
    digits: int = 0  # of a float's significand, in bits
    checkpoint_version: int = 1  # the first that holds it
    module: str = "numpy"  # which gives NumPy the type

    @property
    def limits(self) -> tuple[float, float]:
        return self.lowest, self.highest

    def holds(self, number: int) -> bool:
        return self.kind is Kind.FLOAT or self.lowest <= number <= self.highest


def _float(name: str, numpy: str, cuda: str, digits: int, exponent: int) -> ElementType:
    highest = (2 - 2.0 ** (1 - digits)) * 2.0**exponent
    computed_in = name if digits >= 24 else "F32"
    return ElementType(name, Kind.FLOAT, numpy, computed_in, cuda, -highest, highest, digits)


def _integer(name: str, numpy: str, cuda: str, lowest: int, bits: int) -> ElementType:
    version = 1 if bits == 64 else 2
    return ElementType(name, Kind.INT, numpy, name, cuda, lowest, lowest + 2**bits - 1, 0, version)


ELEMENT_TYPES: Final = {
    each.name: each
    for each in (
        _float("F32", "float32", "float", 24, 127),
        _float("F64", "float64", "double", 53, 1023),
        _float("F16", "float16", "Half", 11, 15),
        _float("BF16", "bfloat16", "BFloat16", 8, 127)._replace(
            checkpoint_version=2, module="ml_dtypes"
        ),
        _integer("I64", "int64", "i64", -(2**63), 64),
        _integer("I32", "int32", "int", -(2**31), 32),
        _integer("I8", "int8", "i8", -(2**7), 8),
        _integer("U8", "uint8", "u8", 0, 8),
        ElementType("Bool", Kind.BOOL, "bool", "Bool", "bool", 0, 1),
    )
}
INDEX_TYPES: Final = ("I64", "I32")  # of indices and labels

"""The CUDA source of a module: files from `kernels/`, after the types and constants they use."""

from functools import cache
from importlib.resources import files
from typing import Final

import numpy as np

from dfpy._devices.interface import StorageType

THREADS: Final = 256  # in every block

# The narrow integers come only from other libraries.
C_TYPES: Final[dict[StorageType, str]] = {
    np.dtype(code): name
    for code, name in {
        "float16": "Half",
        "float32": "float",
        "float64": "double",
        "int64": "i64",
        "bool": "bool",
        "int8": "signed char",
        "uint8": "unsigned char",
        "int16": "short",
        "int32": "int",
    }.items()
}


def source_of(names: str, **settings: StorageType | int | str) -> str:
    """`names` are separated by spaces. An integer setting is a constant, and any other a type."""
    lines = [f"#define THREADS {THREADS}", _text("prelude")]
    for name, setting in settings.items():
        if isinstance(setting, int):
            lines.append(f"constexpr int {name} = {setting};")
        elif isinstance(setting, str):
            lines.append(f"typedef struct {setting} {name};")
        else:
            lines.append(f"typedef {C_TYPES[setting]} {name};")
    return "\n".join([*lines, *map(_text, names.split())])


@cache
def _text(name: str) -> str:
    return files("dfpy._devices.cuda").joinpath("kernels", f"{name}.cu").read_text("ascii")

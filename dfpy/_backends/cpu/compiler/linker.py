"""Turns LLVM modules into machine code in this process, by way of the disk cache.

A warm start needs only this file: kernels' modules are imported when one is not in the cache.
"""

import ctypes
import hashlib
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Final

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from dfpy._backends import disk_cache
from dfpy._backends.cpu.compiler.host import host
from dfpy._backends.cpu.runtime import layouts
from dfpy._backends.cpu.runtime.locking import run_whole

# All that machine code is made from, besides a pointwise program. These files only launch it.
_LAUNCHERS: Final = ("__init__.py", "engines.py", "launches.py", "plans.py")
LOOP_SOURCES: Final = ("compiler",)
_PACKAGE: Final = Path(__file__).parents[1]
# Every folder but `replay`, which only arranges launches.
KERNEL_SOURCES: Final = tuple(
    sorted({path.parent.name for path in _PACKAGE.glob("*/__init__.py")} - {"replay"})
)
# What those read from the rest of the package.
_SHARED_SOURCES: Final = (
    "_dtypes.py",
    "_expressions/arithmetic.py",
    "_expressions/functions/exponential.py",
    "_expressions/lowering.py",
    "_expressions/machine.py",
    "_expressions/nodes.py",
    "_expressions/program.py",
    "_spec/dtypes.py",
    "_spec/windows.py",
)


def load(folders: Sequence[str], description: str, build: Callable[[str], str]) -> int:
    """The address of a function. `build(symbol)` gives LLVM source that defines it.

    `folders` are those of this package that it is made from, and `description` must tell it from
    every other function that can be made from them.
    """

    def link() -> int:
        identity = _fingerprint(folders) + description.encode()
        symbol = "dfpy_" + hashlib.sha256(identity).hexdigest()[:32]
        engine = _engine()
        if not engine.get_function_address(symbol):
            code = disk_cache.read(symbol)
            if code is None:
                if folders is KERNEL_SOURCES:  # a loop takes only a moment
                    _announce()
                code = compile_object(build(symbol), symbol)
                disk_cache.write(symbol, code)
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
        address: int = engine.get_function_address(symbol)
        return address

    return run_whole(link)


@cache
def _announce() -> None:
    if sys.stderr and sys.stderr.isatty():
        print("dfpy: compiling kernels for this processor. Later runs reuse them.", file=sys.stderr)


def compile_object(source: str, symbol: str) -> bytes:
    """Machine code that exports `symbol` alone."""
    machine = _target_machine()
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for item in (*module.functions, *module.global_variables):
        if not item.is_declaration and item.name != symbol:
            item.linkage = "internal"
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.loop_interleaving = True
    tuning.loop_unrolling = False  # it only slows the short rows, and the compiler
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    code: bytes = machine.emit_object(module)
    return code


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(host().triple).create_target_machine(
        cpu=host().name,
        features=host().features,
        opt=3,
        reloc="static" if host().is_x86 else "default",
        jit=True,
    )


@cache
def _engine() -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    keep_forever(engine)
    return engine


def keep_forever(thing: object) -> None:
    """Worker threads outlive the interpreter's clean-up, and so must their code and memory."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


@cache
def _fingerprint(folders: Sequence[str]) -> bytes:
    """Changes with anything that could change the machine code, so no entry is ever stale."""
    versions = sys.version, llvmlite.__version__, np.__version__, layouts.BODY, layouts.FIRST_ITEM
    digest = hashlib.sha256(repr((host(), versions)).encode())
    for path in sources(folders):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.digest()


def sources(folders: Sequence[str]) -> list[Path]:
    found = (path for each in folders for path in (_PACKAGE / each).glob("*.py"))
    shared = [Path(__file__).parents[3] / each for each in _SHARED_SOURCES]
    return sorted(path for path in found if not path.name.endswith(_LAUNCHERS)) + shared

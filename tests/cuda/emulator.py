"""Builds CUDA source for the host with g++, and runs its kernels."""

import atexit
import ctypes
import hashlib
import importlib.util
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
HEADER = (HERE / "emulator.h").read_text()
_FLAGS = ["-std=c++17", "-shared", "-fPIC", "-pipe", "-ffp-contract=off", "-fno-strict-aliasing"]
_FLAGS += ["-fno-gnu-unique", "-Wl,-Bsymbolic", "-fno-exceptions", "-nostdlib"]
VERSION = hashlib.sha256(repr((HEADER, _FLAGS, platform.machine())).encode()).hexdigest()
_PTX = re.compile(r'asm\("([\w.]+) %0, %1;" : "=\w"\((\w+)\) : "\w"\((\w+)\)\)')
_KINDS = {bool: -1, int: -2, float: -3}
_C_TYPES = {bool: ctypes.c_bool, int: ctypes.c_int64, float: ctypes.c_double}


@cache
def why_not():
    if sys.platform != "linux" or not shutil.which("g++"):
        return "the stand-in for CuPy needs Linux and g++"
    if not importlib.util.find_spec("cupy"):
        return "the stand-in uses CuPy's arrays: pip install cupy-cuda13x, which needs no GPU"
    version = subprocess.run(["g++", "-dumpversion"], capture_output=True, text=True).stdout
    return "the stand-in for CuPy needs g++ 12" if int(version.split(".")[0]) < 12 else None


@cache
def _folder():
    folder = tempfile.mkdtemp(prefix="dfpy-emulator-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _build(source, *flags):
    output = _folder() / "built.so"
    command = ["g++", *_FLAGS, *flags, "-x", "c++", "-", "-lgcc", "-o", output]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:4000]
    return output.read_bytes()


def _saved(binary):
    path = _folder() / f"{hashlib.sha256(binary).hexdigest()}.so"
    if not path.exists():
        path.write_bytes(binary)
    return str(path)


@cache
def runtime_path():
    path = _saved(_build((HERE / "emulator.cpp").read_text(), "-O2"))
    ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    return path


@cache
def runtime():
    library = ctypes.CDLL(runtime_path())
    library.run_grid.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    return library


def build(source):
    entries = "".join(f"ENTRY({name})\n" for name in re.findall(r"^KERNEL (\w+)", source, re.M))
    source = _PTX.sub(lambda ptx: f"{ptx[1].replace('.', '_')}({ptx[2]}, {ptx[3]})", source)
    return _build(f"{HEADER}\n{source}\n{entries}", "-O0")


class Kernel:
    def __init__(self, binary, name):
        runtime()
        library, kinds = ctypes.CDLL(_saved(binary)), (ctypes.c_longlong * 256)()
        self.name = name
        self._kinds = kinds[: library[f"kinds_of_{name}"](kinds)]
        self._thread = library[f"thread_of_{name}"]

    def run(self, blocks, threads, arguments):
        """Pointers come as `c_void_p`. CUDA would take a wrong argument's bytes without a word."""
        kinds, values = zip(*map(_passed, arguments))
        assert list(kinds) == self._kinds, f"{self.name} takes {self._kinds}, and got {kinds}"
        table = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        is_whole = runtime().run_grid(self._thread, table, blocks, threads)
        assert is_whole, f"in {self.name}, only some of a block's threads reached a barrier"


def _passed(argument):
    if isinstance(argument, ctypes.c_void_p):
        return 0, argument
    if isinstance(argument, np.ndarray):
        assert argument.size == 1, "a kernel was given a host array"
        return argument.nbytes, ctypes.create_string_buffer(argument.tobytes())
    argument = argument.item() if isinstance(argument, np.float64 | np.int64) else argument
    assert type(argument) is not int or -(2**63) <= argument < 2**63
    return _KINDS[type(argument)], _C_TYPES[type(argument)](argument)

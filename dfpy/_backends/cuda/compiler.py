"""The CUDA source of a module: files from `kernels/`, after the types and constants they use."""

import hashlib
from functools import cache
from importlib.resources import files
from typing import Any, Final

from dfpy._backends import disk_cache
from dfpy._dtypes import StorageType, info
from dfpy._errors import DeviceError

THREADS: Final = 256  # in every block


def source_of(names: str, **settings: StorageType | int | str) -> str:
    """`names` are separated by spaces. An integer setting is a constant, and any other a type."""
    lines = [f"#define THREADS {THREADS}", _text("prelude")]
    for name, setting in settings.items():
        if isinstance(setting, int):
            lines.append(f"constexpr int {name} = {setting};")
        elif isinstance(setting, str):
            lines.append(f"typedef struct {setting} {name};")
        else:
            lines.append(f"typedef {info(setting).cuda} {name};")
    return "\n".join([*lines, *map(_text, names.split())])


@cache
def _text(name: str) -> str:
    return files("dfpy._backends.cuda").joinpath("kernels", f"{name}.cu").read_text("ascii")


# Each operation rounds as IEEE 754 says, as on the CPU.
OPTIONS: Final = (
    "--std=c++17",
    "--device-as-default-execution-space",
    "--fmad=false",
    "--ftz=false",
    "--prec-div=true",
    "--prec-sqrt=true",
)


def target_for(nvrtc: Any, capability: int) -> str:
    """A GPU that is newer than NVRTC gets PTX, which the driver compiles."""
    known = [each for each in nvrtc.getSupportedArchs() if each <= capability]
    if not known:
        raise DeviceError(
            f"this GPU's compute capability, {capability / 10}, is too old for the installed CUDA. "
            'Install "dfpy[cuda12]" in place of "dfpy[cuda13]".'
        )
    return f"sm_{capability}" if capability in known else f"compute_{max(known)}"


def cached_binary(nvrtc: Any, source: str, target: str) -> bytes:
    whole = repr((nvrtc.getVersion(), OPTIONS, target, source))
    name = "cuda-" + hashlib.sha256(whole.encode()).hexdigest()[:40]
    binary = disk_cache.read(name)
    if binary is None:
        binary = compiled(nvrtc, source, target)
        disk_cache.write(name, binary)
    return binary


def compiled(nvrtc: Any, source: str, target: str) -> bytes:
    program = nvrtc.createProgram(source, "dfpy.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*OPTIONS, f"--gpu-architecture={target}"))
        binary: bytes = (nvrtc.getCUBIN if target.startswith("sm") else nvrtc.getPTX)(program)
        return binary
    except nvrtc.NVRTCError as error:
        raise DeviceError(
            f"NVRTC could not compile a kernel for {target}:\n{nvrtc.getProgramLog(program)}"
        ) from error
    finally:
        nvrtc.destroyProgram(program)

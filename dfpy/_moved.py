"""Lets a pickle name a private module by the path that it had in an earlier release."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each old module, and the one that now holds what a pickle may ask of it.
MOVED = {
    "_autodiff": "_core",
    "_autodiff.cell": "_core.state",
    "_autodiff.nodes": "_core.provenance",
    "_autodiff.value": "_core.value",
    "_devices": "_backends",
    "_devices.cpu": "_backends.cpu",
    "_devices.cpu.device": "_backends.cpu.device",
    "_devices.cuda": "_backends.cuda",
    "_devices.cuda.device": "_backends.cuda.device",
    "_shapes": "_spec",
    "_shapes.resampling": "_spec.resampling",
    "_shapes.windows": "_spec.windows",
}


class _Finder:
    """It is asked only for a module that no other finder has."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        is_moved = name.startswith("dfpy.") and name.removeprefix("dfpy.") in MOVED
        return ModuleSpec(name, self, is_package=True) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        new = importlib.import_module("dfpy." + MOVED[module.__name__.removeprefix("dfpy.")])
        vars(module).update({name: x for name, x in vars(new).items() if not name.startswith("__")})


sys.meta_path.append(_Finder())

"""A whole run in one file: models, optimizers, generators and counters. Or one tensor."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

import numpy as np

from dfpy._backends import CPU
from dfpy._checkpoints import files
from dfpy._checkpoints.entries import ONLY_TENSOR
from dfpy._checkpoints.files import FilePath
from dfpy._checkpoints.fitting import fit_one
from dfpy._checkpoints.generators import GeneratorState
from dfpy._checkpoints.renaming import Rename, Route, routes
from dfpy._checkpoints.saveable import DEFAULT_GENERATOR, AnyTensor, Saveable, part_of
from dfpy._core.device import Call
from dfpy._core.value import Value
from dfpy._dtypes import F64, I64
from dfpy._errors import ArgumentError, OperandError
from dfpy._tensor.core import Core, as_element, fresh
from dfpy._tensor.random import generator
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import Scalar, Tape

T = TypeVar("T", bound=AnyTensor)


def save(
    path: FilePath,
    tensor: Tensor[Any, Tape, Any] | Mapping[str, Tensor[Any, Tape, Any]] | None = None,
    /,
    **parts: Saveable | np.random.Generator | Scalar,
) -> None:
    """Write models, optimizers, NumPy generators and numbers to one `.safetensors` or `.npz` file.

    dfpy's default generator goes with them: `df.save(path, model=model, optimizer=opt, epoch=3)`.
    `df.save(path, x)` writes one tensor to a `.npy` file, and `df.save(path, {name: x})` writes
    chosen ones under their names, for `model.load(path, strict=False)`.
    """
    if isinstance(tensor, Mapping) and not parts:
        if not all(isinstance(name, str) and isinstance(x, Core) for name, x in tensor.items()):
            raise OperandError(
                f"save: got {tensor!r:.60}. Pass a mapping from names to tensors, such as a part "
                "of model.state_dict()."
            )
        files.write(path, {name: each._value for name, each in tensor.items()})
        return
    if tensor is not None:
        if parts or not isinstance(tensor, Core):
            raise OperandError(
                "save: only a tensor or a mapping of them goes without a keyword, and then alone. "
                'Write df.save("x.npy", x), or df.save("run.npz", model=model, epoch=3).'
            )
        files.write(path, {ONLY_TENSOR: tensor._value}, is_single=True)
        return
    counters: dict[str, Value] = {}
    others: dict[str, Saveable] = {}
    for name, part in parts.items():
        if not name.isidentifier() or name.startswith("_") or name == "rename":
            raise ArgumentError(f"save: a part cannot be called {name!r}. Choose another keyword.")
        if isinstance(part, numbers.Real):
            dtype = I64._numpy if isinstance(part, numbers.Integral) else F64._numpy
            counters[name] = Value(np.array(as_element("save", part, dtype), dtype), CPU)
        else:
            others[name] = _saveable("save", name, part, "a number")
    others |= _random_parts("save", others)
    files.write(path, _Run(others)._saved() | counters)


@overload
def load(path: FilePath, /, *, like: T) -> T: ...
@overload
def load(
    path: FilePath, /, *, rename: Rename | None = None, **parts: Saveable | np.random.Generator
) -> dict[str, float]: ...
def load(path: FilePath, /, *, rename: Rename | None = None, **parts: Any) -> Any:
    """Restore the named parts and the default generator: all of them, or none.

    It returns the numbers that were saved. The file's other parts are not read.
    `df.load(path, like=x)` gives a `.npy` file as a new tensor, of x's shape, type and device.
    """
    if isinstance(like := parts.get("like"), Core) and len(parts) == 1 and rename is None:
        with files.opened(path, is_single=True) as (entries, _):
            return fresh(fit_one(str(path), entries[ONLY_TENSOR], like._value))
    fix = "leave it out: the saved numbers are returned"
    wanted = {name: _saveable("load", name, part, fix) for name, part in parts.items()}
    with files.opened(path) as (entries, size):
        is_run = DEFAULT_GENERATOR in map(part_of, entries)
        random: list[Route] = []
        for prefix, part in _random_parts("load", wanted).items():
            if own := [Route(key, key) for key in entries if _owner(key) == prefix]:
                wanted[prefix] = part
                random += own
        run = _Run(wanted)
        current = run._expected()
        keys = [key for key in entries if part_of(key) != DEFAULT_GENERATOR]
        found, counters = routes("load", keys, rename, current), {}
        if is_run:  # the file is a whole run, and so the rest of it is not extra
            for key, name, *_ in found:
                if "." not in name and entries[key].shape == ():
                    (number,) = entries[key].pieces()
                    counters[name] = number.item()
            found = [route for route in found if part_of(route.name) in wanted]
        run._load("load", current, found + random, entries.__getitem__, size)
    return counters


def _random_parts(operation: str, parts: Mapping[str, Saveable]) -> dict[str, Saveable]:
    """The default generator, and those that the parts hold."""
    found: dict[str, Saveable] = {DEFAULT_GENERATOR: GeneratorState(generator(operation, None))}
    for prefix, part in parts.items():
        for name, each in part._generators().items():
            found[f"{DEFAULT_GENERATOR}.{prefix}.{name}:"] = GeneratorState(each)
    return found


def _owner(key: str) -> str:
    """The prefix of the part that a key belongs to. A held generator's ends in a colon."""
    is_held = part_of(key) == DEFAULT_GENERATOR and ":" in key
    return key.rpartition(":")[0] + ":" if is_held else part_of(key)


def _saveable(operation: str, name: str, part: object, otherwise: str) -> Saveable:
    if isinstance(part, np.random.Generator):
        return GeneratorState(part)
    if not isinstance(part, Saveable):
        raise OperandError(
            f"{operation}: {name} is {part!r:.60}. "
            f"Pass a module, an optimizer or a NumPy Generator, or {otherwise}."
        )
    return part


class _Run(Saveable):
    def __init__(self, parts: Mapping[str, Saveable]) -> None:
        self._parts = parts

    def _saved(self) -> dict[str, Value]:
        return self._prefixed(lambda part: part._saved())

    def _expected(self) -> dict[str, Value]:
        return self._prefixed(lambda part: part._expected())

    def _prefixed(self, state_of: Callable[[Saveable], dict[str, Value]]) -> dict[str, Value]:
        return {
            f"{prefix}.{name}": value
            for prefix, part in self._parts.items()
            for name, value in state_of(part).items()
        }

    def _restoring(self, values: Mapping[str, Value]) -> list[Call]:
        writes = []
        for prefix, part in self._parts.items():
            own = {n[len(prefix) + 1 :]: v for n, v in values.items() if _owner(n) == prefix}
            writes += part._restoring(own)
        return writes

    def _ties(self) -> dict[str, str]:
        return {
            f"{prefix}.{name}": f"{prefix}.{first}"
            for prefix, part in self._parts.items()
            for name, first in part._ties().items()
        }

"""What a checkpoint asks of a model, an optimizer or anything else with state."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final, Literal, Protocol, TypeAlias, overload

from dfpy._assignments import check_assignment
from dfpy._checkpoints import files
from dfpy._checkpoints.entries import Entry
from dfpy._checkpoints.files import FilePath
from dfpy._checkpoints.fitting import Unmatched, entry_from, fit
from dfpy._checkpoints.renaming import FirstRename, Rename, Route, routes
from dfpy._core.device import Call
from dfpy._core.state import commit
from dfpy._core.value import Value, leaf
from dfpy._errors import CheckpointError
from dfpy._ops.views import copied
from dfpy._tensor.core import wrap
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import NoneTape

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

AnyTensor: TypeAlias = Tensor[Any, NoneTape, Any]

DEFAULT_GENERATOR: Final = "__random__"  # the part that every file of a whole run has


# The first release had no `strict` and no joins. The overloads that take them apply only to these
# types, so an override that was written for that release is not held to them.
class _LoadsValues(Protocol):
    def load_state_dict(
        self, values: Any, /, *, rename: Rename, strict: Literal[False]
    ) -> Unmatched: ...


class _LoadsFiles(Protocol):
    def load(self, path: Any, /, *, rename: Rename, strict: Literal[False]) -> Unmatched: ...


class Saveable:
    """Something whose state can be saved and loaded."""

    if not TYPE_CHECKING:  # mypy would take this as leave to set any attribute

        def __setattr__(self, name, value):
            check_assignment(self, name)
            object.__setattr__(self, name, value)

    def state_dict(self) -> dict[str, AnyTensor]:
        """All the state as detached tensors, under each name that leads to them."""
        return {name: wrap(leaf(v.data, v.device)) for name, v in self._saved().items()}

    @overload
    def load_state_dict(
        self, values: Mapping[str, AnyTensor | ArrayLike], /, *, rename: FirstRename | None = None
    ) -> None: ...
    @overload
    def load_state_dict(
        self: _LoadsValues,
        values: Mapping[str, AnyTensor | ArrayLike],
        /,
        *,
        rename: Rename | None = None,
        strict: Literal[True] = True,
    ) -> None: ...
    @overload
    def load_state_dict(
        self: _LoadsValues,
        values: Mapping[str, AnyTensor | ArrayLike],
        /,
        *,
        rename: Rename | None = None,
        strict: Literal[False],
    ) -> Unmatched: ...
    @overload
    def load_state_dict(
        self: _LoadsValues,
        values: Mapping[str, AnyTensor | ArrayLike],
        /,
        *,
        rename: Rename | None = None,
        strict: bool,
    ) -> Unmatched | None: ...
    def load_state_dict(
        self,
        values: Mapping[str, AnyTensor | ArrayLike],
        /,
        *,
        rename: Rename | None = None,
        strict: bool = True,
    ) -> Unmatched | None:
        """Take all the state from tensors or arrays, converting between float types.

        If any is missing, extra or misshapen, `CheckpointError` lists them and nothing changes.
        With `strict=False` only a misshapen one is an error, and it returns `(missing, extra)`.
        """
        if not isinstance(values, Mapping) or not all(isinstance(key, str) for key in values):
            raise CheckpointError(
                f"load_state_dict: got {values!r:.60}. "
                "Pass a mapping from names to tensors or arrays, such as model.state_dict()."
            )
        name, current = "load_state_dict", self._expected()
        found = routes(name, values, rename, current)
        return self._load(name, current, found, lambda k: entry_from(k, values[k]), strict=strict)

    def save(self, path: FilePath, /) -> None:
        """Write a `.safetensors` or `.npz` file. An earlier one stays whole until this one is."""
        files.write(path, self._saved())

    @overload
    def load(self, path: FilePath, /, *, rename: FirstRename | None = None) -> None: ...
    @overload
    def load(
        self: _LoadsFiles,
        path: FilePath,
        /,
        *,
        rename: Rename | None = None,
        strict: Literal[True] = True,
    ) -> None: ...
    @overload
    def load(
        self: _LoadsFiles,
        path: FilePath,
        /,
        *,
        rename: Rename | None = None,
        strict: Literal[False],
    ) -> Unmatched: ...
    @overload
    def load(
        self: _LoadsFiles, path: FilePath, /, *, rename: Rename | None = None, strict: bool
    ) -> Unmatched | None: ...
    def load(
        self, path: FilePath, /, *, rename: Rename | None = None, strict: bool = True
    ) -> Unmatched | None:
        """Take all the state from a checkpoint, or none if it does not fit.

        `path` is a `.safetensors` or `.npz` file, an index of shards, or a folder that holds
        `model.safetensors` or its index. `rename` maps a key of the file to a name, to
        `(name, transform)`, to `(name, position)` for one of several that are joined, to a list of
        those, or to `None`, which drops it. With `strict=False` it loads the names that match, and
        returns `(missing, extra)`.
        """
        current = self._expected()
        with files.opened(path) as (entries, size):
            if rename is None and DEFAULT_GENERATOR in map(part_of, entries):
                found = _own_part(path, entries, current, strict)
            else:
                found = routes("load", entries, rename, current)
            return self._load("load", current, found, entries.__getitem__, size, strict=strict)

    def _load(
        self,
        operation: str,
        current: Mapping[str, Value],
        found: Sequence[Route],
        entry_at: Callable[[str], Entry],
        room: float = math.inf,
        *,
        strict: bool = True,
    ) -> Unmatched | None:
        values, left = fit(operation, current, self._ties(), found, entry_at, room, strict)
        commit(self._restoring(values))
        return None if strict else left

    def _saved(self) -> dict[str, Value]:
        """All the state, by name. Plain numbers are F64 or I64 scalars on the CPU."""
        raise NotImplementedError

    def _expected(self) -> dict[str, Value]:
        """As `_saved()`, but only the shapes, types and devices count."""
        return self._saved()

    def _restoring(self, values: Mapping[str, Value]) -> list[Call]:
        """The writes that make `values` the state, or a `CheckpointError` if they cannot be.

        They match `_saved()` in shapes, types and devices, and nothing else refers to them. The
        state that they do not name stays as it is.
        """
        raise NotImplementedError

    def _completed(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """With the present state under the other names, where it is only ever restored whole."""
        return {name: values.get(name) or copied(old) for name, old in self._saved().items()}

    def _generators(self) -> dict[str, np.random.Generator]:
        """Those that it holds, by name. They are saved with a whole run, and not with weights."""
        return {}

    def _ties(self) -> dict[str, str]:
        """For each further name of one tensor, its first. All its names are given one value."""
        return {}


def part_of(name: str) -> str:
    return name.partition(".")[0]


def _own_part(
    path: FilePath, keys: Iterable[str], names: Collection[str], strict: bool
) -> list[Route]:
    """The one part of a whole run that has just these names, or failing `strict`, any of them."""
    parts: dict[str, list[Route]] = {}
    for key in keys:
        part, _, name = key.partition(".")
        parts.setdefault(part, []).append(Route(key, name))
    fitting = [part for part in parts.values() if {route.name for route in part} == set(names)]
    if not (strict or fitting):
        fitting = [part for part in parts.values() if any(route.name in names for route in part)]
    if len(fitting) != 1:
        raise CheckpointError(
            f"load: {path} holds a whole run, and {len(fitting)} of its parts have this object's "
            f"names. Choose from {', '.join(sorted(parts.keys() - {DEFAULT_GENERATOR}))}, "
            "as in df.load(path, model=model)."
        )
    return fitting[0]

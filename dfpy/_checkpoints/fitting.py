"""Makes new values from a checkpoint's entries, or lists every way in which they do not fit."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Final, NamedTuple

import numpy as np

from dfpy._backends import CPU
from dfpy._checkpoints.entries import Entry, entry_of
from dfpy._checkpoints.reads import Reads
from dfpy._checkpoints.renaming import Route
from dfpy._core.device import Array
from dfpy._core.value import Value
from dfpy._dtypes import F32, F64, MASK, StorageType, name_of
from dfpy._errors import CheckpointError, DTypeError, ShapeError
from dfpy._tensor.conversion import read_numbers

_MISFITS: Final = (DTypeError, ShapeError)


class Unmatched(NamedTuple):
    """What `strict=False` left out."""

    missing: list[str]
    """The names that got no value, and are as they were."""
    extra: list[str]
    """The keys that were not used."""


def fit(
    operation: str,
    current: Mapping[str, Value],
    ties: Mapping[str, str],
    routes: Sequence[Route],
    entry_at: Callable[[str], Entry],
    room: float,
    strict: bool,
) -> tuple[dict[str, Value], Unmatched]:
    """Values like `current`, for the names that are given any, and what was left out.

    `ties` gives the first name of each tensor that has several. An entry is read only if its shape
    fits, or if it is to be transformed and has no more elements than `room` or all of `current`.
    """
    given = {ties.get(route.name, route.name) for route in routes}
    absent = [name for name in current if ties.get(name, name) not in given]
    missing = [name for name in absent if not _is_optional(name, current)]
    extra = [route for route in routes if route.name not in current]
    problems = []
    if strict:
        problems += [f"missing: {name}" for name in missing]
        problems += [f"extra: {_label([each])}" for each in extra]
    room = max(room, sum(value.data.size for value in current.values()))
    known = [group for group in _grouped(routes) if group[0].name in current]

    loaded: dict[str, tuple[str, Value]] = {}
    reads = Reads()
    # The largest first, while the memory that the rest will take is free for a transform's input.
    for group in sorted(known, key=lambda group: -current[group[0].name].data.size):
        name, label = group[0].name, _label(group)
        tensor, like = ties.get(name, name), current[name]
        try:
            entry = _joined(label, group, [_transformed(x, entry_at(x.key), room) for x in group])
            _check_shape(label, entry, like)
            if tensor not in loaded:
                loaded[tensor] = label, _read(label, entry, like, reads)
                continue
            reads.finish()
            if not _agrees(label, entry, loaded[tensor][1]):
                both = f"{loaded[tensor][0]} and {label}"
                problems.append(f"conflicting: {both} are one tensor, with two values")
        except _MISFITS as error:
            problems.append(f"does not fit: {error}")
    if problems:
        raise CheckpointError(
            f"{operation}: the values do not fit, so nothing was loaded. Build everything as it "
            "was when they were saved, or fix these entries with rename=:\n  "
            + "\n  ".join(problems)
        )
    reads.finish()
    values = {name: found[1] for name in current if (found := loaded.get(ties.get(name, name)))}
    return values, Unmatched(missing, list(dict.fromkeys(route.key for route in extra)))


def _grouped(routes: Sequence[Route]) -> list[list[Route]]:
    """Those that are joined into one tensor are together, and in order."""
    groups: dict[object, list[Route]] = {}
    for at, route in enumerate(routes):
        groups.setdefault(at if route.position is None else route.name, []).append(route)
    return [sorted(group, key=lambda route: route.position or 0) for group in groups.values()]


def _joined(label: str, group: Sequence[Route], parts: Sequence[Entry]) -> Entry:
    if group[0].position is None:
        return parts[0]
    if (given := [route.position for route in group]) != list(range(len(group))):
        raise ShapeError(f"{label} has the positions {given}, which must count from 0")
    shapes = [part.shape for part in parts]
    if not all(shape and shape[1:] == shapes[0][1:] for shape in shapes):
        raise ShapeError(f"{label} has the shapes {shapes}, which cannot be joined by their rows")
    in_order = [entry_of(_whole(part)) if part.is_fortran else part for part in parts]
    shape = sum(shape[0] for shape in shapes), *shapes[0][1:]
    return Entry(shape, lambda: (piece for part in in_order for piece in part.pieces()))


def fit_one(label: str, entry: Entry, like: Value) -> Value:
    try:
        _check_shape(label, entry, like)
        value = _read(label, entry, like, reads := Reads())
        reads.finish()
        return value
    except _MISFITS as error:
        raise CheckpointError(
            f"load: {str(error).rstrip('.')}. Pass a like= of the file's shape and kind of type."
        ) from None


def _check_shape(label: str, entry: Entry, like: Value) -> None:
    if entry.shape != like.data.shape:
        raise ShapeError(f"{label} has shape {entry.shape}, and must be {like.data.shape}")


def _is_optional(name: str, names: Container[str]) -> bool:
    """Older PyTorch files lack a batch norm's count, which then stays as it is."""
    layer = name.removesuffix("num_batches_tracked")
    return layer != name and layer + "running_mean" in names


def entry_from(name: str, data: object) -> Entry:
    return entry_of(read_numbers(name, data, F64._numpy))


def _label(group: Sequence[Route]) -> str:
    name, keys = group[0].name, " and ".join(route.key for route in group)
    return name if keys == name else f"{name} (from {keys})"


def _transformed(route: Route, entry: Entry, room: float) -> Entry:
    if route.transform is None:
        return entry
    if entry.size > room:
        raise ShapeError(f"{route.key} has shape {entry.shape}, more than all that is being loaded")
    return entry_from(_label([route]), route.transform(_whole(entry)))


def _whole(entry: Entry) -> Array:
    """bfloat16 comes as float32, which NumPy itself knows."""
    dtype = next((piece.dtype for piece in entry.pieces()), F64._numpy)
    whole = np.empty(entry.shape, F32._numpy if dtype.name == "bfloat16" else dtype)
    for piece, elements, place in entry.beside(whole):
        elements[place] = piece
    return whole


def _read(label: str, entry: Entry, like: Value, reads: Reads) -> Value:
    """It has its numbers once the `reads` are finished."""
    dtype, device = like.data.dtype, like.device
    array = CPU.empty(entry.shape, dtype)
    if (fill := entry.fills.get(name_of(dtype))) is None:
        for piece, elements, place in entry.beside(array):
            elements[place] = _converted(label, piece, dtype)
    else:
        reads.add(fill(array), array.nbytes)
    if device is CPU:
        return Value(array, device)
    reads.finish()
    return Value(device.from_host(array, dtype), device)


def _agrees(label: str, entry: Entry, value: Value) -> bool:
    array = value.to_host()
    # To the end, where a damaged entry is found to be so.
    differences = sum(
        not np.array_equal(elements[place], _converted(label, piece, array.dtype), equal_nan=True)
        for piece, elements, place in entry.beside(array)
    )
    return not differences


@np.errstate(all="ignore")
def _converted(label: str, piece: Array, dtype: StorageType) -> Array:
    if piece.dtype == dtype:
        return piece
    if piece.dtype.name == "bfloat16":
        return _converted(label, piece.astype(F32._numpy), dtype)
    if dtype == MASK:
        raise DTypeError(f"{label} is {piece.dtype}, and must be {name_of(dtype)}")
    result = read_numbers(label, piece, dtype).astype(dtype)
    if not np.can_cast(piece.dtype, dtype) and (np.isinf(result) & np.isfinite(piece)).any():
        raise DTypeError(f"{label} has values too large for {name_of(dtype)}")
    return result

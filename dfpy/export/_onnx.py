"""Checks the arguments of an export, and describes the file's inputs and outputs."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Final

from dfpy._core.dispatch import check_not_traced
from dfpy._core.value import Value
from dfpy._errors import ArgumentError, ExportError, OperandError, ShapeError, how_to_install
from dfpy._spec.axes import one_axis
from dfpy._spec.formulas import Watch
from dfpy._tensor.core import tensor_argument
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import NoneTape
from dfpy.export._dynamic import checked
from dfpy.export._modules import KeptAttributes, modules_of, state_names
from dfpy.export._tracer import Translation, translate

_EXAMPLE: Final = '{"input": {0: "batch", 1: "length"}}'


def to_onnx(
    model: Callable[..., object],
    example: Tensor[Any, NoneTape, Any] | tuple[Tensor[Any, NoneTape, Any], ...],
    path: str | os.PathLike[str],
    *,
    dynamic_batch: bool | Sequence[bool] = False,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> None:
    """Write what `model` does to `example`, which holds its arguments, as an ONNX file.

    `dynamic_axes` names the axes of any size, as in `{"input": {0: "batch", 1: "length"}}`.
    `dynamic_batch` says so of the first axis of each input, and a sequence says of which inputs.
    What a file could not repeat raises `ExportError`, and any earlier file stays whole.
    """
    check_not_traced("to_onnx")
    _check_installed()
    from dfpy.export._writing import Port, write

    if not callable(model):
        raise OperandError(f"to_onnx: got {type(model).__name__}. Pass a module or a function.")
    target, values = _read_path(path), _read_example(example)
    names = _read_names("input", input_names, len(values))
    axes = _read_axes(dynamic_axes, dict(zip(names, values)), _read_batched(dynamic_batch, values))
    sizes = {
        name: value.data.shape[axis]
        for value, named in zip(values, axes)
        for axis, name in named.items()
    }
    modules = modules_of(model)
    attributes = KeptAttributes(modules)

    # With dynamic axes, this trace raises the model's own errors, and fills any caches.
    found = [translate(model, values, [{}] * len(values), attributes, {}, Watch({}))]
    if sizes:
        tracing = partial(translate, model, values, axes, attributes)
        found = checked(tracing, sizes, trusts_example=not dynamic_axes)
    inputs = {
        name: Port(wire, [named.get(axis, size) for axis, size in enumerate(wire.shape)])
        for name, wire, named in zip(names, found[0].inputs, axes)
    }
    outputs = {}
    for at, name in enumerate(_read_names("output", output_names, len(found[0].outputs))):
        wire = found[0].outputs[at]
        given = _named_axes(name, (dynamic_axes or {}).get(name, {}), wire.shape)
        described = [
            given.get(axis) or _described(found, at, axis) for axis in range(len(wire.shape))
        ]
        outputs[name] = Port(wire, described)
    if unknown := (dynamic_axes or {}).keys() - inputs.keys() - outputs.keys():
        raise ArgumentError(
            f"to_onnx: dynamic_axes has {min(unknown, key=str)!r}, which is no input or output. "
            f"Use one of {[*inputs, *outputs]}, or pass input_names."
        )
    if shared := inputs.keys() & outputs.keys():
        raise ArgumentError(f"to_onnx: {min(shared)!r} names an input and an output. Rename one.")
    try:
        write(target, inputs, outputs, state_names(modules))
    except OSError as error:
        raise ExportError(
            f"to_onnx: cannot write {path}: {error.strerror or error}. Any earlier file is "
            "unchanged. Check that the folder exists, is writable and has room."
        ) from error


def _check_installed() -> None:
    try:
        importlib.import_module("onnx")
    except ImportError as error:
        raise ExportError(
            f"to_onnx: the onnx package cannot be imported. {how_to_install('onnx')}."
        ) from error


def _read_path(path: object) -> Path:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or "\0" in text or not Path(text).name:
        raise ArgumentError(f'to_onnx: the path is {text!r:.80}. Pass one such as "model.onnx".')
    return Path(text)


def _read_example(example: object) -> list[Value]:
    given = example if isinstance(example, tuple) and example else [example]
    tensors = [tensor_argument("to_onnx", each) for each in given]
    if any(each._tape is not None for each in tensors):
        raise OperandError(
            "to_onnx: the example has a tape, on which layers would train. Pass its .detach()."
        )
    return [each._value for each in tensors]


def _read_batched(given: object, values: Sequence[Value]) -> list[bool]:
    flags: list[Any] = list(given) if isinstance(given, Sequence) else [given] * len(values)
    if len(flags) != len(values) or not all(isinstance(flag, bool) for flag in flags):
        raise ArgumentError(
            f"to_onnx: dynamic_batch is {given!r:.60}. "
            f"Pass True, False, or one of them for each of the {len(values)} input(s)."
        )
    shapes = [value.data.shape for value, flag in zip(values, flags) if flag]
    if any(shape[:1] in [(), (0,)] or shape[0] != shapes[0][0] for shape in shapes):
        raise ShapeError(
            f"to_onnx: the inputs {', '.join(map(str, shapes))} do not begin with one batch size "
            "of 1 or more. Say which have a batch axis, as in dynamic_batch=(True, False)."
        )
    return flags


def _read_axes(
    given: object, inputs: dict[str, Value], batched: list[bool]
) -> list[dict[int, str]]:
    if not isinstance(given, Mapping | None):
        raise ArgumentError(
            f"to_onnx: dynamic_axes is {given!r:.60}. Pass a dict, as in {_EXAMPLE}."
        )
    found, sizes = [], dict[str, int]()
    for (name, value), is_batched in zip(inputs.items(), batched):
        shape = value.data.shape
        found.append({0: "batch"} if is_batched else {})
        found[-1] |= _named_axes(name, (given or {}).get(name, {}), shape)
        for axis, label in found[-1].items():
            if not shape[axis] or sizes.setdefault(label, shape[axis]) != shape[axis]:
                raise ShapeError(
                    f"to_onnx: axis {axis} of {name} {shape} is named {label!r}. Give the example "
                    "one size of 1 or more on the axes that share a name, or name them differently."
                )
    return found


def _named_axes(name: str, given: object, shape: Sequence[int]) -> dict[int, str]:
    if isinstance(given, list | tuple):  # named as PyTorch names them
        given = {axis: f"{name}_dynamic_axes_{at}" for at, axis in enumerate(given, 1)}
    if not isinstance(given, Mapping) or not all(map(_is_name, given.values())):
        raise ArgumentError(
            f"to_onnx: dynamic_axes has {given!r:.60} for {name!r}. Name each axis: {_EXAMPLE}."
        )
    return {one_axis(f"to_onnx, for {name}", shape, axis): label for axis, label in given.items()}


def _described(found: Sequence[Translation], output: int, axis: int) -> int | str | None:
    """An output's size: fixed, that of a dynamic axis, or neither."""
    sizes = [each.outputs[output].shape[axis] for each in found]
    if len(set(sizes)) == 1 and type(sizes[0]) is int:
        return sizes[0]
    return next((name for name in found[0].sizes if sizes == [x.sizes[name] for x in found]), None)


def _read_names(kind: str, given: object, count: int) -> list[str]:
    if given is None:
        given = [f"{kind}_{at}" for at in range(count)] if count > 1 else [kind]
    names = list(given) if isinstance(given, Sequence) and not isinstance(given, str) else []
    if not all(map(_is_name, names)) or not count == len(names) == len(set(names)):
        raise ArgumentError(
            f"to_onnx: {kind}_names is {given!r:.80}. "
            f"Pass a list of {count} different name(s), one for each {kind}."
        )
    return names


def _is_name(given: object) -> bool:
    return isinstance(given, str) and bool(given) and given.isprintable()

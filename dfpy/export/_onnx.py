"""Checks the arguments of an export, and runs the model at each batch size that it needs."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dfpy._autodiff.tracing import check_not_traced
from dfpy._autodiff.value import Value
from dfpy._errors import ArgumentError, ExportError, OperandError, ShapeError, how_to_install
from dfpy._ops.forms import INDEX
from dfpy._tensor.core import tensor_argument
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import NoneTape
from dfpy.export._merging import BATCH_SIZES, Port, merged
from dfpy.export._modules import KeptAttributes, modules_of, state_names
from dfpy.export._trace import Run, run


def to_onnx(
    model: Callable[..., object],
    example: Tensor[Any, NoneTape, Any] | tuple[Tensor[Any, NoneTape, Any], ...],
    path: str | os.PathLike[str],
    *,
    dynamic_batch: bool | Sequence[bool] = False,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> None:
    """Write what `model` does to `example`, which holds its arguments, as an ONNX file.

    With `dynamic_batch`, the first axis of each input may have any size; a sequence says of which
    inputs. What a file could not repeat raises `ExportError`, and any earlier file stays whole.
    """
    check_not_traced("to_onnx")
    _check_installed()
    from dfpy.export._writing import write

    if not callable(model):
        raise OperandError(f"to_onnx: got {type(model).__name__}. Pass a module or a function.")
    target, values = _read_path(path), _read_example(example)
    batched = _read_batched(dynamic_batch, values)
    modules = modules_of(model)
    attributes = KeptAttributes(modules)

    def run_on(arguments: Sequence[Value]) -> Run:
        with attributes:
            return run(model, arguments, attributes.keep, is_fixed=not any(batched))

    # With a dynamic batch, this run raises the model's own errors, and fills any caches.
    runs = {0: run_on(values)}
    if any(batched):
        sizes = sorted({*BATCH_SIZES, len(values[batched.index(True)].data)})
        runs = {size: _run_at(size, run_on, values, batched) for size in sizes}
    ports = merged(runs)
    inputs, outputs = (
        _named("input", input_names, ports[0]),
        _named("output", output_names, ports[1]),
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


def _run_at(
    size: int, run_on: Callable[[list[Value]], Run], values: list[Value], batched: list[bool]
) -> Run:
    """On the example's rows, cut short or repeated."""

    def resized(value: Value) -> Value:
        rows = value.device.from_host(np.arange(size) % len(value.data), INDEX)
        return Value(value.device.take(value.data, rows, 0), value.device)

    try:
        return run_on([resized(value) if flag else value for value, flag in zip(values, batched)])
    except ExportError:
        raise
    except Exception as error:
        raise ExportError(
            f"to_onnx: the model fails on a batch of {size}. Take the batch size from x.shape, or "
            f"export without dynamic_batch. It raised {type(error).__name__}: {error}"
        ) from error


def _named(kind: str, given: object, ports: list[Port]) -> dict[str, Port]:
    if given is None:
        given = [f"{kind}_{at}" for at in range(len(ports))] if ports[1:] else [kind]
    names = list(given) if isinstance(given, Sequence) and not isinstance(given, str) else []
    are_text = all(isinstance(name, str) and name and name.isprintable() for name in names)
    if not are_text or not len(ports) == len(names) == len(set(names)):
        raise ArgumentError(
            f"to_onnx: {kind}_names is {given!r:.80}. "
            f"Pass a list of {len(ports)} different name(s), one for each {kind}."
        )
    return dict(zip(names, ports))

"""Stands for an array while a function is traced, and turns the primitives on it into steps."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Final, Never, final

from dfpy._devices import CPU
from dfpy._devices.interface import Array, Backend
from dfpy._devices.interface.arrays import DO_NOTHING
from dfpy._devices.interface.traits import gives_view, untraced
from dfpy._errors import JitError
from dfpy._jit.graph import (
    Buffer,
    Constant,
    Graph,
    Step,
    Varying,
    View,
    is_array,
    leaves,
    substitute,
)
from dfpy._jit.hooks import Hooks
from dfpy._sites import users_site

_PRIMITIVES: Final = Backend.__abstractmethods__ - untraced


@final
class Traced:
    """It has an array's layout. Whatever would read its numbers raises `JitError`."""

    def __init__(self, recorder: Recorder, view: View, sample: Array, origin: int) -> None:
        self.recorder, self.view = recorder, view
        recorder._made.append(weakref.ref(self))
        self.sample: Array | None = sample  # its numbers in this call, until the trace is over
        self.origin = origin  # the address of the sample's buffer
        self.shape, self.dtype, self.strides = sample.shape, sample.dtype, sample.strides
        self.ndim, self.size, self.itemsize = sample.ndim, sample.size, sample.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def refuse(self, *_: object, **__: object) -> Never:
        if self.recorder.is_open:
            self.recorder.refusals += 1
            raise JitError(
                "The numbers of a traced tensor cannot be read, tested or moved to another device, "
                "since a compiled step runs no Python. Return the tensor and read it outside, or "
                f"choose with x.where(mask, other).\n{users_site()}"
            )
        raise JitError(
            "This tensor was kept from inside a jitted function, so it has no numbers. "
            "Return it from the function, or assign it to an nn.buffer."
        )

    __getattr__ = __getitem__ = __array__ = __index__ = __float__ = __bool__ = __reduce__ = refuse


class Recorder:
    """Runs each primitive on samples, which gives shapes and raises errors at the user's line."""

    def __init__(self, hooks: Hooks) -> None:
        self.graph: Graph | None = None
        self.is_open = True
        self.refusals = 0  # which the function has caught, if it returns
        self._hooks = hooks
        # Not a WeakSet, whose callbacks would swallow a Ctrl-C.
        self._made: list[weakref.ref[Traced]] = []

    def close(self) -> None:
        self.is_open = False
        for made in self._made:
            if (each := made()) is not None:
                each.sample = None

    def graph_on(self, device: Backend) -> Graph:
        if self.graph is None:
            self.graph = Graph(device)
            spies = {name: partial(_intercept, device, name) for name in _PRIMITIVES}
            self._hooks.replace(device, spies)
        if device is not self.graph.device:
            raise JitError(
                f"A jitted function computes on one device, and this one has tensors on "
                f"{self.graph.device} and {device}. Move them before the call.\n{users_site()}"
            )
        return self.graph

    def add_input(self, device: Backend, given: Any, label: str) -> Any:
        graph = self.graph_on(device)
        stand_in = Varying(given) if isinstance(given, float | int) else self._whole(device, given)
        graph.inputs.append(stand_in if isinstance(stand_in, Varying) else stand_in.view.buffer)
        graph.labels[graph.inputs[-1]] = label
        return stand_in

    def operand(self, given: Any) -> Any:
        """What stands in the graph for a primitive's argument."""

        def stand_in(each: Any) -> View | Constant:
            if type(each) is not Traced:
                return Constant(each)
            return each.view if each.recorder is self else each.refuse()

        return substitute(lambda each: _is_traced(each) or is_array(each), given, stand_in)

    def record(self, device: Backend, name: str, arguments: Any, keywords: dict[str, Any]) -> Any:
        if name in gives_view:
            return self._view(device, name, *arguments)
        if name == "to_host":
            arguments[0].refuse()
        if name == "plan_update":
            return self._update(device, *arguments), DO_NOTHING
        keywords_now = {key: _samples(each) for key, each in keywords.items()}
        returned = _real(device, name)(*_samples(arguments), **keywords_now)
        return self._add_step(device, name, arguments, keywords, returned)

    def _update(self, device: Backend, program: Any, state: list[Any], others: Any, _: bool) -> Any:
        """The old numbers serve as the samples of the new."""
        name, arguments = "plan_update", (program, state, others, False)
        # Elsewhere an update is more than a map: it is held back while an error is pending.
        if device is CPU and len({each.dtype for each in state}) == 1:
            name = "map"
            arguments = (program, [*state, *others], state[0].shape, state[0].dtype)
        return self._add_step(device, name, arguments, {}, _samples(state))

    def _add_step(
        self, device: Backend, name: str, arguments: Any, keywords: dict[str, Any], samples: Any
    ) -> Any:
        results = substitute(is_array, samples, partial(self._whole, device))
        given = {key: self.operand(each) for key, each in keywords.items()}
        buffers = tuple([each.view.buffer for each in leaves(_is_traced, results)])
        step = Step(name, self.operand(tuple(arguments)), given, buffers, users_site())
        self.graph_on(device).steps.append(step)
        return results

    def _whole(self, device: Backend, sample: Array) -> Traced:
        sample = device.contiguous(sample)
        view = Buffer(sample.shape, sample.dtype).whole()
        return Traced(self, view, sample, device.address(sample))

    def _view(self, device: Backend, name: str, base: Traced, *settings: Any) -> Any:
        buffer = self.operand(base).buffer
        sample = _real(device, name)(base.sample, *settings)
        if not sample.size:
            return sample
        offset = device.address(sample) - base.origin
        if not 0 <= offset < buffer.size * base.itemsize:  # this reshape had to copy
            copy = self.record(device, "copy", (base, base.dtype), {})
            return self._view(device, name, copy, *settings)
        strides = [0 if size == 1 else step for size, step in zip(sample.shape, sample.strides)]
        return Traced(self, View(buffer, sample.shape, tuple(strides), offset), sample, base.origin)


def _intercept(device: Backend, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Work on constants alone is done now, once."""
    traced: Traced | None = next(leaves(_is_traced, (arguments, [*keywords.values()])), None)
    if traced is None:
        return _real(device, name)(*arguments, **keywords)
    if not traced.recorder.is_open:
        traced.refuse()
    return traced.recorder.record(device, name, arguments, keywords)


def _real(device: Backend, name: str) -> Callable[..., Any]:
    return partial(getattr(type(device), name), device)


def _is_traced(given: object) -> bool:
    return type(given) is Traced


def _samples(given: Any) -> Any:
    return substitute(
        lambda each: type(each) in (Traced, Varying),
        given,
        lambda each: float(each) if type(each) is Varying else each.sample,
    )

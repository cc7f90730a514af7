"""The base class of layers and models, and how it finds their state."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any, Final, Literal, Self, TypeAlias, get_args

import numpy as np

from dfpy._backends import resolve
from dfpy._checkpoints.saveable import AnyTensor, Saveable
from dfpy._core.device import Call, Device
from dfpy._core.dispatch import current_interpreter
from dfpy._core.state import commit
from dfpy._core.value import Value
from dfpy._dtypes import Float
from dfpy._errors import ArgumentError, OperandError
from dfpy._tensor.core import Core
from dfpy._tensor.state import State
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import Tape
from dfpy.nn._closures import rebind_functions
from dfpy.nn._holders import Items, attributes_of, items_of
from dfpy.nn._initial import Start, Starts, check_float_type
from dfpy.nn._substitution import stand_ins
from dfpy.nn._table import table

Mode: TypeAlias = Literal["auto", "train", "eval"]

_PLAIN: Final = frozenset({int, float, bool, str, type(None)})
_overriding: Final[ContextVar[object]] = ContextVar("overriding", default=None)


class Module(Saveable):
    """Subclass this and write `__call__`. There is no need to call `super().__init__()`.

    A module finds parameters, buffers and other modules in its attributes and dataclass fields,
    and in lists, tuples, dicts and dataclasses there. Their names are dotted paths, as in PyTorch.
    """

    _mode: Mode = "auto"

    if TYPE_CHECKING:  # so that the layers in a `list[nn.Module]` can be called

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    else:  # mypy would take this as leave to set any attribute

        def __setattr__(self, name, value):
            if tracer := current_interpreter():
                tracer.note_module(self)
            if type(value) not in _PLAIN and not isinstance(value, State | Module):
                held = dict(attributes_of(self)).get(name)
                _check_state_stays(f"{type(self).__name__}.{name}", held, value, frozenset())
            Saveable.__setattr__(self, name, value)

    @property
    def mode(self) -> Mode:
        """Whether layers that act differently in training do so. Setting it sets the children's.

        With `"auto"`, they train exactly when their input is on a tape begun by `trace()`.
        """
        return self._mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        if mode not in get_args(Mode):
            raise ArgumentError(f'There is no mode {mode!r}. Use "auto", "train" or "eval".')
        for _, module in Contents(self).modules:
            vars(module)["_mode"] = mode

    def parameters(self) -> list[AnyTensor]:
        """Every parameter, once each."""
        return list(self.named_parameters().values())

    def named_parameters(self) -> dict[str, AnyTensor]:
        """Every parameter, under the first name that leads to it."""
        named: dict[str, AnyTensor] = {}
        seen = set()
        for name, state in Contents(self).state.items():
            if state._is_parameter and state._serial not in seen:
                seen.add(state._serial)
                named[name] = state
        return named

    # There is no `modules` or `children`: users' classes have attributes of those names.
    def named_modules(self) -> dict[str, Module]:
        """This module, as `""`, and each one inside it, under the first name that leads to it."""
        return _by_name(Contents(self).modules)

    def named_children(self) -> dict[str, Module]:
        """The modules that this one holds itself, each under its first name."""
        named = _by_name([("", self), *Contents(self).children])
        del named[""]
        return named

    # With these parameters, mypy lets an override have any.
    def reset_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Start every layer inside anew, drawing from the generator that `df.seed` seeds.

        A module with parameters of its own must override this, call it through `super()`, and
        `assign` those. Otherwise this raises `ArgumentError`, and changes nothing.
        """
        if args or kwargs:
            raise ArgumentError("reset_parameters: it takes no arguments. Seed it with df.seed.")
        if _overriding.get() is not self:  # or the reset that called its override has done this
            _reset(self)

    def freeze(self) -> Self:
        """Make optimizers leave these parameters alone. Gradient still flows through the layers."""
        return self._set_frozen(True)

    def unfreeze(self) -> Self:
        """Let these parameters be trained again."""
        return self._set_frozen(False)

    def to(self, device: str | Device) -> Self:
        """Move every parameter and buffer to `device`, in place: all of them, or none."""
        destination, state = resolve("to", device), dict.fromkeys(Contents(self).state.values())
        commit(each._move(destination) for each in state if each.device is not destination)
        return self

    def astype(self, dtype: type[Float]) -> Module:
        """An independent copy whose float parameters and buffers are converted to `dtype`.

        With the plugin, mypy knows the copy's type.
        """
        check_float_type("astype", dtype)
        state = dict.fromkeys(Contents(self).state.values())
        copies = {id(s): s._copy(dtype._numpy) for s in state if issubclass(s.dtype, Float)}
        return copy.deepcopy(self, copies)

    def with_parameters(self, tensors: Mapping[str, Tensor[Any, Tape, Any]], /) -> Self:
        """A module that computes with these tensors in place of the named parameters.

        It borrows them, and gradient flows to them. All else that is state it shares with this one.
        """
        contents = Contents(self)
        kept = (*contents.state.values(), *contents.generators.values())
        return copy.deepcopy(self, {id(x): x for x in kept} | stand_ins(contents.state, tensors))

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # a copy that shared its parameters would train the original

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        is_outermost = memo.setdefault(id(Module), self) is self
        twin: Self = copy._reconstruct(self, memo, *self.__reduce_ex__(4))  # type: ignore[attr-defined]
        if is_outermost:  # only now does every part have its copy
            del memo[id(Module)]
            rebind_functions(memo)
        return twin

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def __str__(self) -> str:
        """A table of the layers and their parameter counts."""
        contents = Contents(self)
        layers = [
            (prefix, type(module).__name__ if id(module) in contents.parents else repr(module))
            for prefix, module in contents.modules
        ]
        return table(layers, {name: s for name, s in contents.state.items() if s._is_parameter})

    def _trains_on(self, x: Core[Any, Any, Any]) -> bool:
        """Whether a layer that acts differently in training does so for this input."""
        return x._is_training if self._mode == "auto" else self._mode == "train"

    def _starts(self) -> Starts:
        """How a built-in layer's state starts."""
        return ()

    def _set_frozen(self, is_frozen: bool) -> Self:
        parameters = [state for state in Contents(self).state.values() if state._is_parameter]
        commit(write for parameter in parameters for write in parameter._freezing(is_frozen))
        return self

    def _persistent(self) -> dict[str, State]:
        return {name: state for name, state in Contents(self).state.items() if state._is_persistent}

    def _saved(self) -> dict[str, Value]:
        return {name: state._cell.value for name, state in self._persistent().items()}

    def _expected(self) -> dict[str, Value]:
        return {name: state._cell.peek() for name, state in self._persistent().items()}

    def _restoring(self, values: Mapping[str, Value]) -> list[Call]:
        named = self._persistent().items()
        return [state._write(values[name].data) for name, state in named if name in values]

    def _generators(self) -> dict[str, np.random.Generator]:
        return Contents(self).generators

    def _ties(self) -> dict[str, str]:
        firsts: dict[State, str] = {}
        named = self._persistent().items()
        return {name: firsts[s] for name, s in named if firsts.setdefault(s, name) != name}

    def _attributes(self) -> Items:
        """The name and value of whatever may hold state. A name of `None` adds no prefix."""
        return attributes_of(self)


def _by_name(modules: Iterable[tuple[str, Module]]) -> dict[str, Module]:
    named: dict[str, Module] = {}
    seen = set()
    for prefix, module in modules:
        if id(module) not in seen:
            seen.add(id(module))
            name = prefix.removesuffix(".")
            while name in named:  # a `Residual` adds nothing to the names of its layer's state
                name = f"{name}.layer".removeprefix(".")
            named[name] = module
    return named


def _reset(root: Module) -> None:
    """The built-in layers first. Then the users' overrides, each after those inside it."""
    contents = Contents(root)
    starts: dict[State, Start] = {}
    overriding: dict[int, Module] = {}
    for _, module in contents.modules:
        for state, start in module._starts():
            if isinstance(state, State):
                starts.setdefault(state, start)
        if type(module).reset_parameters is not Module.reset_parameters:
            overriding[id(module)] = module
    known = set(starts).union(*[Contents(each).state.values() for each in overriding.values()])
    if unknown := [
        name for name, s in contents.state.items() if s._is_parameter and s not in known
    ]:
        raise ArgumentError(
            f"reset_parameters: nothing says how to start {', '.join(unknown)}, so nothing was "
            "reset. Give the module that holds each a reset_parameters method that calls "
            "super().reset_parameters(), and then sets it with .assign(t)."
        )
    overriding.pop(id(root), None)  # whose override has called this
    undo = [state._cell.write(state._cell.value) for state in contents.state.values()]
    try:
        for state, start in starts.items():
            state.assign(start(state))
        for module in reversed(overriding.values()):
            context = copy_context()
            context.run(_overriding.set, module)
            context.run(module.reset_parameters)
    except BaseException:
        commit(undo)
        raise


def _check_state_stays(path: str, held: object, new: object, ancestors: frozenset[int]) -> None:
    """A plain tensor in its place would silently be neither trained nor saved."""
    if held is new or isinstance(new, State | Module) or id(held) in ancestors:
        return
    if isinstance(held, State) and isinstance(new, Core | np.ndarray):
        kind = "parameter" if held._is_parameter else "buffer"
        raise OperandError(
            f"{path} is a {kind}, and a plain tensor or array cannot replace it. "
            f"Give it a new value with its .assign(t), or replace it with nn.{kind}(t)."
        )
    if before := dict(items_of(held) or ()):
        for key, item in items_of(new) or ():
            _check_state_stays(f"{path}.{key}", before.get(key), item, ancestors | {id(held)})


def _check_not_set_of_state(name: str, item: object) -> None:
    if isinstance(item, (set, frozenset)) and any(isinstance(x, (Module, State)) for x in item):
        raise ArgumentError(
            f"{name} is a set, in which layers and parameters have no names. Use a list or a dict."
        )


class Contents:
    """Everything that can be reached from a module."""

    def __init__(self, module: Module) -> None:
        self.state: dict[str, State] = {}
        self.generators: dict[str, np.random.Generator] = {}
        self.modules = [("", module)]  # each with the prefix of its state's names
        self.children: list[tuple[str, Module]] = []  # those of them that it holds itself
        self.parents: set[int] = set()  # the modules that hold others
        self._ancestors = {id(module)}  # so that a link back to a parent is not followed
        self._search("", module, module._attributes())

    def _search(self, prefix: str, owner: Module, items: Items) -> None:
        for key, item in items:
            if type(item) in _PLAIN:
                continue
            if isinstance(item, State):
                name = f"{prefix}{key}"
                if self.state.setdefault(name, item) is not item:
                    raise ArgumentError(f"Two tensors have the name {name!r}. Rename one's key.")
                continue
            inside = item._attributes() if isinstance(item, Module) else items_of(item)
            if inside is None:
                _check_not_set_of_state(f"{prefix}{key}", item)
                if isinstance(item, np.random.Generator):
                    self.generators[f"{prefix}{key}"] = item
            elif id(item) not in self._ancestors:
                path = prefix if key is None else f"{prefix}{key}."
                if isinstance(item, Module):
                    self.modules.append((path, item))
                    self.parents.add(id(owner))
                    if owner is self.modules[0][1]:
                        self.children.append((path, item))
                self._ancestors.add(id(item))
                self._search(path, item if isinstance(item, Module) else owner, inside)
                self._ancestors.remove(id(item))

"""Makes the functions in a copied module use the copy. `deepcopy` shares functions as they are."""

from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, final

from dfpy._sites import warn
from dfpy._tensor.state import State
from dfpy.nn._holders import MAPPINGS, SEQUENCES, attributes_of


def rebind_functions(memo: dict[int, Any]) -> None:
    """`memo` is that of a `deepcopy`, which has each copy under its original's id."""
    copies = {key: each for key, each in memo.items() if key != id(memo)}  # that is its own
    rebound = _Rebinding(copies).rebound
    for copy in copies.values():
        if isinstance(copy, SEQUENCES + MAPPINGS) and not isinstance(copy, tuple):
            items = copy.items() if isinstance(copy, MAPPINGS) else enumerate(copy)
            for key, item in list(items):
                if _has_code(item) and (new := rebound(item)) is not item:
                    copy[key] = new  # type: ignore[index]
        elif not isinstance(
            copy, State | type | partial | MethodType
        ):  # whose holders get new ones
            for name, item in list(attributes_of(copy)):
                if _has_code(item) and (new := rebound(item)) is not item:
                    object.__setattr__(copy, str(name), new)


def _has_code(given: object) -> bool:
    if isinstance(given, tuple):
        return any(map(_has_code, given))
    return isinstance(given, FunctionType | partial)


@final
class _Rebinding:
    def __init__(self, copies: dict[int, Any]) -> None:
        self._copies, self._made = copies, set(map(id, copies.values()))
        self._done: dict[int, tuple[object, Any]] = {}

    def rebound(self, given: Any) -> Any:
        """With the copy of each original that it holds. Itself, if it holds none."""
        if id(given) not in self._done:
            self._done[id(given)] = given, given  # for one that refers to itself
            self._done[id(given)] = given, self._rebuilt(self._copies.get(id(given), given))
        return self._done[id(given)][1]

    def _rebuilt(self, given: Any) -> Any:
        kind = type(given)
        if kind is FunctionType:
            return self._function(given)
        if kind is CellType:
            try:
                parts = [given.cell_contents]
            except ValueError:  # it is not assigned yet
                return given
        elif kind is MethodType:
            parts = [given.__func__, given.__self__]
        elif kind is partial:
            parts = [given.func, given.args, given.keywords]
        elif hasattr(kind, "_with_function"):  # the traces of a jitted function
            parts = [given._f]
        elif isinstance(given, tuple) or kind in (list, dict):
            parts = list(given.values() if kind is dict else given)
        else:
            self._check_not_a_parent(given)
            return given
        new = list(map(self.rebound, parts))
        if all(a is b for a, b in zip(new, parts)):
            return given
        if kind in (CellType, MethodType):
            return kind(*new)
        if kind is partial:
            return partial(new[0], *new[1], **new[2])
        if kind is dict:
            return dict(zip(given, new))
        if isinstance(given, tuple):
            return tuple.__new__(kind, new)
        return new if kind is list else given._with_function(new[0])

    def _function(self, f: FunctionType) -> FunctionType:
        for name in _global_names(f.__code__):
            held = f.__globals__.get(name)
            if id(held) in self._copies and _is_model_part(held):
                _warn_of_original(f"the global {name}")
        parts = f.__closure__, f.__defaults__, f.__kwdefaults__, vars(f)
        closure, defaults, keywords, attributes = new = self.rebound(parts)
        if new is parts:
            return f
        twin = FunctionType(f.__code__, f.__globals__, f.__name__, defaults, closure)
        twin.__kwdefaults__, twin.__qualname__, twin.__doc__ = keywords, f.__qualname__, f.__doc__
        vars(twin).update(attributes)
        return twin

    def _check_not_a_parent(self, given: Any) -> None:
        if not _is_model_part(given) or isinstance(given, State) or id(given) in self._made:
            return
        if any(id(each) in self._copies for each in given.parameters()):
            _warn_of_original(f"a {type(given).__name__} that is not being copied")


def _is_model_part(given: object) -> bool:
    return isinstance(given, State) or hasattr(type(given), "named_parameters")


def _global_names(code: CodeType) -> set[str]:
    import dis  # rarely needed

    names = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    return names.union(*[_global_names(each) for each in code.co_consts if type(each) is CodeType])


def _warn_of_original(route: str) -> None:
    warn(
        f"A function in a copied module reaches the original's parameters through {route}, so the "
        "copy will compute with those. Make the function a method, or hold the layer itself."
    )

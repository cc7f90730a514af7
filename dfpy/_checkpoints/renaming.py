"""`rename=`: which of a checkpoint's entries gives each name its value."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple, TypeAlias

from dfpy._core.device import Array
from dfpy._errors import ArgumentError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Transform: TypeAlias = Callable[[Array], "ArrayLike"]
_Target: TypeAlias = str | tuple[str, Transform] | tuple[str, int] | tuple[str, int, Transform]
_Targets: TypeAlias = _Target | Sequence[_Target] | None
Rename: TypeAlias = Mapping[str, _Targets] | Callable[[str], _Targets]
# As the first release had it, with no positions.
_Whole: TypeAlias = str | tuple[str, Transform]
_Wholes: TypeAlias = _Whole | Sequence[_Whole] | None
FirstRename: TypeAlias = Mapping[str, _Wholes] | Callable[[str], _Wholes]

# dfdx's names for a normalisation's parameters, which old BERT checkpoints have too.
_SYNONYMS: Final = {"gamma": "weight", "beta": "bias"}


class Route(NamedTuple):
    key: str  # in the checkpoint
    name: str  # in what is loaded
    transform: Transform | None = None
    position: int | None = None  # among the entries that are joined under the name


def routes(
    operation: str, keys: Collection[str], rename: Rename | None, wanted: Collection[str]
) -> list[Route]:
    if not (rename is None or isinstance(rename, Mapping) or callable(rename)):
        raise ArgumentError(f"{operation}: rename is {rename!r:.60}. Pass a mapping or a function.")
    found = []
    for key in keys:
        given = rename(key) if callable(rename) else (rename or {}).get(key, key)
        found += _routes_of(operation, key, given)
    unfilled = set(wanted) - {route.name for route in found}
    for position, route in enumerate(found):
        layer, dot, last = route.name.rpartition(".")
        synonym = layer + dot + _SYNONYMS.get(last, last)
        if route.name not in wanted and synonym in unfilled:
            found[position] = route._replace(name=synonym)
    return found


def _routes_of(operation: str, key: str, given: object) -> list[Route]:
    match given:
        case None:
            return []
        case str(name):
            return [Route(key, name)]
        case (str(name), transform) if callable(transform):
            return [Route(key, name, transform)]
        case (str(name), int(position)):
            return [Route(key, name, None, position)]
        case (str(name), int(position), transform) if callable(transform):
            return [Route(key, name, transform, position)]
        case [*several]:
            return [route for each in several for route in _routes_of(operation, key, each)]
    raise ArgumentError(
        f"{operation}: rename gave {given!r:.60} for {key}. "
        "Give a name, a pair of a name and a function or a position, a list of those, or None to "
        "drop it."
    )

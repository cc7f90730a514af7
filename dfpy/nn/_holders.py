"""The Python containers in which state and tensors are looked for."""

from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Iterable
from dataclasses import is_dataclass
from types import MappingProxyType, MemberDescriptorType, SimpleNamespace
from typing import Final, TypeAlias

from dfpy._caching import cached_by_class

Items: TypeAlias = Iterable[tuple[object, object]]

SEQUENCES: Final = (list, tuple, deque, UserList)
MAPPINGS: Final = (dict, UserDict, MappingProxyType, ChainMap)


def items_of(holder: object) -> Items | None:
    """Each key and item, or `None` for anything but a container."""
    if isinstance(holder, SEQUENCES):
        return enumerate(holder)
    if isinstance(holder, MAPPINGS):
        return holder.items()
    is_record = isinstance(holder, SimpleNamespace) or is_dataclass(type(holder))
    return attributes_of(holder) if is_record else None


def attributes_of(owner: object) -> Items:
    kind: type = type(owner)
    slots, others = slot_names(kind), getattr(owner, "__dict__", {}).items()
    if not slots:
        return others
    return [*[(name, getattr(owner, name)) for name in slots if hasattr(owner, name)], *others]


@cached_by_class
def slot_names(kind: type) -> list[str]:
    return [
        name
        for base in reversed(kind.__mro__)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType) and name != "__dict__"
    ]

"""What the compiler must know of a primitive, declared beside its signature."""

from collections.abc import Callable
from typing import Final, TypeVar, final

F = TypeVar("F", bound=Callable[..., object])


@final
class Trait(set[str]):
    """The names of the primitives that it decorates."""

    def __call__(self, primitive: F) -> F:
        self.add(primitive.__name__)
        return primitive


# Its result shares its operand's memory, wherever strides allow that.
gives_view: Final = Trait()
# It raises for an index out of range, so it must run even if nothing reads its result.
checks_indices: Final = Trait()
# It serves the compiler or the user, and is never a step of a graph.
untraced: Final = Trait()

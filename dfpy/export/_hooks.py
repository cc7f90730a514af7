"""Shows an export each operation and primitive that is called. Eager code has no hooks.

They are put on classes, and `df.jit` puts its own on instances, so both can trace at once.
"""

import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any, Final, Protocol, TypeVar

from dfpy._autodiff.op import Op
from dfpy._devices.interface import Backend
from dfpy._jit.hooks import Hooks, run_then

T = TypeVar("T")

OF_OPS: Final = frozenset({"forward", "backward"})
OF_DEVICES: Final = Backend.__abstractmethods__ | {"replacement", "from_device", "to_dlpack"}


class Watcher(Protocol):
    hooks: Hooks

    def intercept(
        self, method: Callable[..., Any], name: str, arguments: Any, keywords: Any
    ) -> Any:
        """Make the call, whose first argument is an operation or a device."""

    def check_other_thread(self, arguments: Any) -> None: ...


_watchers: Final[dict[int, Watcher]] = {}  # by thread


def watched_by(watcher: Watcher, work: Callable[[], T]) -> T:
    def watched() -> T:
        install(watcher.hooks)
        _watchers[threading.get_ident()] = watcher
        return work()

    def stop() -> None:
        _watchers.pop(threading.get_ident(), None)
        watcher.hooks.remove()

    return run_then(watched, stop)


def install(hooks: Hooks) -> None:
    """On the classes that have been imported so far."""
    for base, names in ((Op, OF_OPS), (Backend, OF_DEVICES)):
        for kind in {ancestor for each in _descendants(base) for ancestor in each.__mro__}:
            methods = {name: vars(kind).get(name) for name in names}
            spies = {n: _spy(n, each) for n, each in methods.items() if type(each) is FunctionType}
            if spies:
                hooks.replace(kind, spies)


def _descendants(kind: type) -> set[type]:
    return {kind}.union(*map(_descendants, kind.__subclasses__()))


def _spy(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    def spy(*arguments: Any, **keywords: Any) -> Any:
        if watcher := _watchers.get(threading.get_ident()):
            return watcher.intercept(method, name, arguments, keywords)
        for other in list(_watchers.values()):
            other.check_other_thread(arguments)
        return method(*arguments, **keywords)

    return spy

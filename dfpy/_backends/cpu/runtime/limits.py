"""How many cores and how much memory this process may use."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from dfpy._errors import ArgumentError

_CONTROL_GROUPS = Path("/sys/fs/cgroup")
# The usable cores of each other process of this job on this machine.
neighbours: Sequence[set[int]] = ()


def usable_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def current_core() -> int | None:
    """This thread's, where the system says."""
    # The 39th field, counted from after the name, which may hold spaces.
    fields = _read(Path("/proc/thread-self/stat")).rpartition(")")[2].split()
    return int(fields[36]) if fields[36:] else None


def leave_core(core: int | None) -> None:
    """Linux may start a thread on its starter's core, and leave another idle for a second."""
    if core is not None and current_core() == core:
        with suppress(OSError):  # it has no other
            os.sched_setaffinity(0, (allowed := usable_cores()) - {core})
            os.sched_setaffinity(0, allowed)


def thread_count() -> int:
    setting = os.environ.get("DFPY_NUM_THREADS", "")
    if setting:
        if not setting.isdecimal() or int(setting) < 1:
            raise ArgumentError(
                f"DFPY_NUM_THREADS is {setting!r}. Set it to 1 or more, or unset it for all cores."
            )
        return int(setting)
    # A core is divided between those that may use it.
    users = [1 + sum(core in other for other in neighbours) for core in usable_cores()]
    parts = math.lcm(*users)
    allowed = [sum(parts // count for count in users) // parts]
    for group in _control_groups("cpu"):
        quota = _numbers(group / "cpu.max") or [
            *_numbers(group / "cpu.cfs_quota_us"),
            *_numbers(group / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2:
            allowed.append(math.ceil(quota[0] / quota[1]) // (1 + len(neighbours)))
    return max(1, min(allowed))


def available_memory() -> float:
    """Bytes that could be allocated and touched now; infinite where the system does not say."""
    system = _table(Path("/proc/meminfo"))
    if "MemAvailable:" not in system:
        return math.inf
    swap = 1024 * system.get("SwapFree:", 0)
    room = [1024 * system["MemAvailable:"]]
    for group in _control_groups("memory"):
        limit = _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes")
        if limit:
            # The group's file cache gives way, so only its anonymous memory counts.
            used = _table(group / "memory.stat")
            room.append(limit[0] - used.get("anon", used.get("total_rss", 0)))
    return min(room) + swap


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's Linux control group and its ancestors, in either version."""
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                yield _CONTROL_GROUPS / controllers / folder


def _numbers(path: Path) -> list[int]:
    return [int(word) for word in _read(path).split() if word.isdecimal()]


def _table(path: Path) -> dict[str, int]:
    rows = (line.split() for line in _read(path).splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdecimal()}


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")  # a thread's name may be cut within a letter
    except OSError:
        return ""

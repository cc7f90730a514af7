"""Finds the user's line, for errors and warnings."""

import linecache
import sys
import warnings
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Final, TypeAlias

from dfpy._errors import DfpyWarning

Position: TypeAlias = tuple[CodeType, int]  # an instruction
PACKAGE: Final = __file__.removesuffix("_sites.py")


@dataclass
class Site:
    """Where the user's program asked for an operation."""

    file: str
    line: int
    operation: str = ""  # its public name, known once it has finished

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.line).strip()
        return f'  File "{self.file}", line {self.line}' + f"\n    {source}" * bool(source)


def users_site() -> Site:
    frame, _ = _users_frame()
    return Site(frame.f_code.co_filename, frame.f_lineno)


def users_position(own_frames: int = 1) -> Position:
    """`users_site`, at a fraction of its cost. So many frames above it are known to be dfpy's."""
    frame: FrameType | None = sys._getframe(1 + own_frames)
    while frame is not None:
        code = frame.f_code
        if not code.co_filename.startswith(PACKAGE):
            return code, frame.f_lasti
        frame = frame.f_back
    return code, 0


def callers_position() -> Position | None:
    """Of the caller's caller, unless that is dfpy's own code."""
    frame = sys._getframe(2)
    return None if frame.f_code.co_filename.startswith(PACKAGE) else (frame.f_code, frame.f_lasti)


def site_of(position: Position) -> Site:
    code, offset = position
    lines = (line for start, end, line in code.co_lines() if line and start <= offset < end)
    return Site(code.co_filename, next(lines, code.co_firstlineno))


def warn(message: str, category: type[DfpyWarning] = DfpyWarning) -> None:
    warnings.warn(message, category, stacklevel=_users_frame()[1])


def _users_frame() -> tuple[FrameType, int]:
    """The nearest one outside dfpy and `copy`, and its level for the caller's warning."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and _package_of(frame) in ("dfpy", "copy"):
        frame, level = frame.f_back, level + 1
    return frame, level


def _package_of(frame: FrameType) -> str:
    name: str = frame.f_globals.get("__name__", "")
    return name.partition(".")[0]

"""Writes launches in the form that `kernels.replay` reads."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, Final

import numpy as np

from dfpy._devices import CPU
from dfpy._devices.interface import Array
from dfpy._jit.cpu.rehearsal import Launch, Place
from dfpy._jit.graph import Varying

GIVEN: Final = object()  # as a launch's argument: the tuple of arrays and numbers itself


class Bands(tuple[Sequence[Launch], ...]):
    """As a launch's argument: lists of launches that do not depend on each other."""


class Assembler:
    def __init__(self, locate: Callable[[Any], tuple[int, int] | None]) -> None:
        """`locate` gives a block's, array's or number's position in the tuple, and its offset."""
        self._locate = locate
        self._alive: list[Array] = []  # all that the code points to

    def assemble(self, launches: Sequence[Launch]) -> Array:
        code: list[int] = []
        for kernel, tasks, arguments in launches:
            slots: list[int] = []
            links: list[int] = []
            for argument in arguments:
                self._add(argument, slots, links)
            code += [kernel, tasks, len(slots), len(links) // 2, *slots, *links]
        return self._kept([*code, 0])

    def _add(self, argument: Any, slots: list[int], links: list[int]) -> None:
        if type(argument) is Bands:
            argument = self._kept([CPU.address(self.assemble(each)) for each in argument])
        if argument is GIVEN:
            links += len(slots), -1
            slots.append(0)
        elif isinstance(argument, Place | np.ndarray | Varying):
            key, start = argument[:2] if isinstance(argument, Place) else (argument, 0)
            if found := self._locate(key):
                links += len(slots), found[0]
                slots.append(found[1] + start)
            else:
                assert isinstance(argument, np.ndarray)
                self._alive.append(argument)
                slots.append(CPU.address(argument))
            if not isinstance(argument, Varying):
                layout = CPU.address(self._kept([*argument.shape, *argument.strides]))
                rank = len(argument.shape)
                slots += rank, layout, layout + 8 * rank
        elif isinstance(argument, float):
            slots += struct.unpack("q", struct.pack("d", argument))
        else:
            slots.append(int(argument))

    def _kept(self, words: Sequence[int]) -> Array:
        self._alive.append(np.array(words, np.int64))
        return self._alive[-1]

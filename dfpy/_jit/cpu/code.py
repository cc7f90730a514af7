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
        if argument is GIVEN or type(argument) is Varying:
            links += len(slots), -1 if argument is GIVEN else self._position(argument)
            slots.append(0)
        elif isinstance(argument, Place | np.ndarray):
            is_place = isinstance(argument, Place)
            if found := self._locate(argument.block if is_place else argument):
                links += len(slots), found[0]
                start = found[1] + (argument.offset if is_place else 0)
            else:
                self._alive.append(argument)
                start = CPU.address(argument)
            layout = CPU.address(self._kept([*argument.shape, *argument.strides]))
            rank = len(argument.shape)
            slots += start, rank, layout, layout + 8 * rank
        elif isinstance(argument, float):
            slots += struct.unpack("q", struct.pack("d", argument))
        else:
            slots.append(int(argument))

    def _position(self, number: Varying) -> int:
        found = self._locate(number)
        assert found is not None
        return found[0]

    def _kept(self, words: Sequence[int]) -> Array:
        self._alive.append(np.array(words, np.int64))
        return self._alive[-1]

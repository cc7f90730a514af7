"""Places a step's temporaries in one arena, and writes its launches for `runtime.replay`."""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final

import numpy as np

from dfpy._backends.cpu.replay.recorder import Block, Launch, Place, Tiles
from dfpy._backends.cpu.runtime.layouts import address
from dfpy._core.device import Array
from dfpy._ir.graph import RuntimeScalar

_LINE: Final = 64


def arrange(lives: Mapping[Block, tuple[int, int]]) -> tuple[dict[Block, int], int]:
    """From each block's first and last use: its offset, and the size of the whole.

    The largest go first, each into the lowest gap that is free for all its life.
    """
    blocks = sorted(lives, key=lambda block: -block.size)
    firsts, lasts = np.array([lives[block] for block in blocks], np.int64).reshape(-1, 2).T
    starts, ends = np.zeros((2, len(blocks)), np.int64)
    for at, block in enumerate(blocks):
        rivals = np.flatnonzero((firsts[:at] <= lasts[at]) & (firsts[at] <= lasts[:at]))
        rivals = rivals[starts[rivals].argsort()]
        free_from = np.concatenate([[0], np.maximum.accumulate(ends[rivals])])
        fits = np.append(starts[rivals] - free_from[:-1] >= _padded(block), True)
        starts[at] = free_from[fits.argmax()]
        ends[at] = starts[at] + _padded(block)
    return dict(zip(blocks, starts.tolist())), int(ends.max(initial=0))


def _padded(block: Block) -> int:
    """Large blocks are kept out of step, or a kernel's streams would share cache sets."""
    lines = -(-block.size // _LINE)
    return _LINE * (lines + (11 if lines >= 64 else 0))


_LINKED: Final = Place | np.ndarray | RuntimeScalar
GIVEN: Final = object()  # as a launch's argument: the tuple of arrays and numbers itself


class Assembler:
    def __init__(self, locate: Callable[[Any], tuple[int, int] | None]) -> None:
        """`locate` gives a block's, array's or number's position in the tuple, and its offset."""
        self._locate = locate
        self._alive: list[Array] = []  # all that the code points to
        self._layouts: dict[tuple[int, ...], int] = {}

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
        if type(argument) is Tiles:
            argument = self._kept([address(self.assemble(each)) for each in argument])
        if argument is GIVEN:
            links += len(slots), -1
            slots.append(0)
        elif isinstance(argument, _LINKED):
            key, start = argument[:2] if isinstance(argument, Place) else (argument, 0)
            if found := self._locate(key):
                links += len(slots), found[0]
                slots.append(found[1] + start)
            else:
                assert isinstance(argument, np.ndarray)
                self._alive.append(argument)
                slots.append(address(argument))
            if not isinstance(argument, RuntimeScalar):
                words, rank = (*argument.shape, *argument.strides), len(argument.shape)
                if (layout := self._layouts.get(words)) is None:
                    layout = self._layouts[words] = address(self._kept(words))
                slots += rank, layout, layout + 8 * rank
        elif isinstance(argument, float):
            slots += struct.unpack("q", struct.pack("d", argument))
        else:
            slots.append(int(argument))

    def _kept(self, words: Sequence[int]) -> Array:
        self._alive.append(np.array(words, np.int64))
        return self._alive[-1]

"""Gives each temporary block a place in one allocation, shared by blocks that never meet."""

from collections.abc import Mapping
from typing import Final

import numpy as np

from dfpy._jit.cpu.rehearsal import Block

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

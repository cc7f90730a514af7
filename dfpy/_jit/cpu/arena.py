"""Gives each temporary block a place in one allocation, shared by blocks that never meet."""

from collections.abc import Collection, Mapping
from typing import Final

from dfpy._jit.cpu.rehearsal import Block

_LINE: Final = 64


def arrange(lives: Mapping[Block, tuple[int, int]]) -> tuple[dict[Block, int], int]:
    """From each block's first and last use: its offset, and the size of the whole.

    The largest go first, each into the lowest gap that is free for all its life.
    """
    offsets: dict[Block, int] = {}
    for block in sorted(lives, key=lambda block: -block.size):
        first, last = lives[block]
        rivals = [each for each in offsets if lives[each][0] <= last and first <= lives[each][1]]
        offsets[block] = _lowest_gap(_padded(block), rivals, offsets)
    return offsets, max((offsets[block] + _padded(block) for block in offsets), default=0)


def _lowest_gap(size: int, rivals: Collection[Block], offsets: Mapping[Block, int]) -> int:
    start = 0
    for rival in sorted(rivals, key=offsets.__getitem__):
        if offsets[rival] - start >= size:
            break
        start = max(start, offsets[rival] + _padded(rival))
    return start


def _padded(block: Block) -> int:
    """Large blocks are kept out of step, or a kernel's streams would share cache sets."""
    lines = -(-block.size // _LINE)
    return _LINE * (lines + (11 if lines >= 64 else 0))

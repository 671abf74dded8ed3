"""Finds the records in a block of bytes without visiting each of them.

The length of a record under 256 bytes, as nearly all scalars are, is one byte and seven zeros. Array
comparisons find such places, and those whose lengths lead from one to the next form a chain. A walk from
the block's first byte then takes a whole chain, or else one record, at each stride. So it never enters a
record whose content merely looks like records.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from esmon.logs.events.checksums import FRAME, HEADER, LENGTH, at_every_byte
from esmon.logs.events.decoding import WALL_TIME
from esmon.series import Ints

LARGE = 1 << 15  # a record this long ends a stretch, and is read only in part
MIN_BLOCK, MAX_BLOCK = 1 << 11, 1 << 21


class Stretch(NamedTuple):
    """Whole records, back to back."""

    block: NDArray[np.uint8]
    bounds: Ints  # where each starts in the block, and where the last one ends
    offsets: Ints  # where each starts in the file

    @classmethod
    def of(cls, block: NDArray[np.uint8], bounds: Ints, offset: int) -> Stretch:
        """The records that open a block, which was read at that offset."""
        return cls(block[: bounds[-1]], bounds, bounds[:-1] + offset)

    @property
    def end(self) -> int:
        """In the file."""
        return int(self.offsets[-1] + self.bounds[-1] - self.bounds[-2])


def room_for(size: int) -> int:
    """How much to read next, after a stretch of that size."""
    return min(max(2 * size, MIN_BLOCK), MAX_BLOCK)


def record_bounds(block: NDArray[np.uint8]) -> Ints:
    """The bounds of the whole records that open a block, up to the first large one. No checksum is read."""
    chains = _chains(block)
    view = block.data
    strides: list[Ints | list[int]] = [[0]]
    at = 0
    while True:
        if at in chains:
            strides.append(chains[at])
            at = int(chains[at][-1])
        elif 0 < (length := int.from_bytes(view[at : at + LENGTH], "little")) < LARGE:
            at += length + FRAME
            strides.append([at])
        else:
            bounds = np.concatenate(strides)
            return bounds[:-1] if at > len(block) else bounds


class Rhythm:
    """Between images, a loop logs records of the same lengths each time. That is quicker to confirm."""

    def __init__(self) -> None:
        self._bounds, self._size, self._lengths = np.zeros(1, np.int64), 0, b""

    def record_bounds(self, block: NDArray[np.uint8]) -> Ints:
        if 0 < self._size <= len(block) - HEADER:
            lengths = at_every_byte(block, "<i8")[self._bounds]
            if lengths[-1] >= LARGE and lengths.tobytes().startswith(self._lengths):
                return self._bounds
        bounds = self._bounds = record_bounds(block)
        self._size, self._lengths = int(bounds[-1]), (bounds[1:] - bounds[:-1] - FRAME).tobytes()
        return bounds


def _chains(block: NDArray[np.uint8]) -> dict[int, Ints]:
    """The ends of the short records in each chain, by where the chain starts."""
    # Of a length's seven zeros, four fill an aligned word. Its other byte is the last set one before that.
    words = block[: len(block) & ~3].view("<u4")
    zero = words == 0
    places = (zero[1:] > zero[:-1]).nonzero()[0]
    before = words.take(places)
    starts = places << 2
    starts += (before > 0xFF).view(np.uint8) + (before > 0xFFFF).view(np.uint8) + (before > 0xFFFFFF)
    starts = starts[block.take(starts + HEADER, mode="clip") == WALL_TIME]  # and not a value of zero
    if not len(starts):
        return {}
    ends = starts + FRAME
    ends += block.take(starts)
    firsts = [0, *((ends[:-1] != starts[1:]).nonzero()[0] + 1).tolist()]
    lasts = [*firsts[1:], len(starts)]
    return {at: ends[i:j] for at, i, j in zip(starts.take(firsts).tolist(), firsts, lasts, strict=True)}


def joined(stretches: Sequence[Stretch]) -> Stretch:
    """Many stretches as one: those between images are too short to be worth decoding on their own."""
    if len(stretches) == 1:
        return stretches[0]
    blocks, bounds, offsets = zip(*stretches, strict=True)
    shifts = np.cumsum([0, *map(len, blocks)])
    starts = np.concatenate([*(each[:-1] for each in bounds), [0]])
    starts += shifts.repeat([*map(len, offsets), 1])
    return Stretch(np.concatenate(blocks), starts, np.concatenate(offsets))

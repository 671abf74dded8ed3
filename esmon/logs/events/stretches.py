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


class Stretch(NamedTuple):
    """Whole, intact records, back to back."""

    block: NDArray[np.uint8]
    bounds: Ints  # where each starts in the block, and where the last one ends
    offsets: Ints  # where each starts in the file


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
            continue
        length = int.from_bytes(view[at : at + LENGTH], "little")
        at += length + FRAME
        if not 0 < length < LARGE or at > len(block):
            return np.concatenate(strides)
        strides.append([at])


def repeats(block: NDArray[np.uint8], bounds: Ints) -> bool:
    """Whether a block's records have these very bounds, and a large one next, as between images."""
    if bounds[-1] + HEADER > len(block):
        return False
    lengths = at_every_byte(block, "<i8")[bounds]
    return bool(lengths[-1] >= LARGE and (bounds[:-1] + lengths[:-1] + FRAME == bounds[1:]).all())


def _chains(block: NDArray[np.uint8]) -> dict[int, Ints]:
    """The ends of the short records in each chain, by where the chain starts."""
    zero = block == 0
    likely = zero[1 : 1 - HEADER] > zero[:-HEADER]
    likely &= zero[LENGTH - 1 : LENGTH - 1 - HEADER]
    starts = likely.nonzero()[0]
    starts = starts[block[HEADER:][starts] == WALL_TIME]  # a histogram's empty buckets pass the test above
    lengths = at_every_byte(block, "<i8")[starts]
    ends = starts + lengths + FRAME
    short = (lengths >> 8 == 0) & (ends <= len(block))
    starts, ends = starts[short], ends[short]
    if not len(starts):
        return {}
    firsts = [0, *((ends[:-1] != starts[1:]).nonzero()[0] + 1).tolist()]
    lasts = [*firsts[1:], len(starts)]
    return {at: ends[i:j] for at, i, j in zip(starts[firsts].tolist(), firsts, lasts, strict=True)}


def joined(stretches: Sequence[Stretch]) -> Stretch:
    """Many stretches as one: those between images are too short to be worth decoding on their own."""
    if len(stretches) == 1:
        return stretches[0]
    blocks, bounds, offsets = zip(*stretches, strict=True)
    shifts = np.cumsum([0, *map(len, blocks)])
    starts = [each[:-1] + shift for each, shift in zip(bounds, shifts, strict=False)]
    return Stretch(np.concatenate(blocks), np.concatenate([*starts, shifts[-1:]]), np.concatenate(offsets))

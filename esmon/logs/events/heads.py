"""Reads the opening fields of many records at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from esmon.logs.events.checksums import CHECKSUM, HEADER, at_every_byte
from esmon.logs.events.decoding import BULKY, MEDIA, STEP, SUMMARY, TAG, VALUE, WALL_TIME
from esmon.logs.events.stretches import Stretch
from esmon.series import Flags, Floats, Ints

_HEAD = np.dtype([("time_key", "u1"), ("time", "<f8"), ("next_field", "<u8")])
_EACH_BYTE = 0x0101010101010101


class Heads(NamedTuple):
    """A head is a time, and a step unless that is 0. The rest of a record's data is its body."""

    times: Floats
    steps: Ints
    ends: Ints  # of the bodies
    sizes: Ints  # of the bodies; not positive where the head is unusual


def read_heads(stretch: Stretch) -> Heads:
    starts, ends = stretch.bounds[:-1] + HEADER, stretch.bounds[1:] - CHECKSUM
    heads = _gather(stretch, f"V{_HEAD.itemsize}", starts).view(_HEAD)
    keys, numbers, widths = _keyed_numbers(heads["next_field"].copy())
    has_step = (keys == STEP) & (widths <= 8)
    sizes = ends - starts - 9 - widths * has_step
    return Heads(heads["time"].copy(), numbers * has_step, ends, sizes * (heads["time_key"] == WALL_TIME))


def are_media(stretch: Stretch, ends: Ints, sizes: Ints) -> Flags:
    """Which of these bodies are one value: a tag, then something that `decoding` would pass as bulky."""
    at = ends - sizes
    media: Flags = sizes > 0
    for wanted, fills_the_body in ((SUMMARY, True), (VALUE, True), (TAG, False)):
        keys, lengths, widths = _keyed_numbers(_gather(stretch, "<u8", at))
        at = at + widths
        media &= (keys == wanted) & (widths <= 8)
        if fills_the_body:
            media &= at + lengths == ends
        else:
            at += lengths
    keys, lengths, widths = _keyed_numbers(_gather(stretch, "<u8", at))
    media &= np.isin(keys, MEDIA) & (widths <= 8) & (lengths >= BULKY) & (at + widths + lengths <= ends)
    return media


def _gather(stretch: Stretch, dtype: str, places: Ints) -> NDArray[np.generic]:
    """Places too near the block's end give other bytes; no record that passes the checks has such a place."""
    items = at_every_byte(stretch.block, dtype)
    return items[np.minimum(places, len(items) - 1)]


def _keyed_numbers(words: NDArray[np.generic]) -> tuple[NDArray[np.uint8], Ints, Ints]:
    """The key and varint that open each 8-byte word, and their joint width: 9 if they do not fit."""
    rest = words.view(np.uint64) >> 8
    last_bytes = ~rest & 0x80 * _EACH_BYTE
    in_varint = last_bytes ^ (last_bytes - 1)  # every bit up to the first of those
    widths = (((in_varint & _EACH_BYTE) * _EACH_BYTE) >> 56) + 1
    bits = rest & in_varint
    # Close the gaps between groups of 7 bits, then of 14, then of 28.
    bits = bits & 0x007F007F007F007F | (bits & 0x7F007F007F007F00) >> 1
    bits = bits & 0x00003FFF00003FFF | (bits & 0x3FFF00003FFF0000) >> 2
    bits = bits & 0x000000000FFFFFFF | (bits & 0x0FFFFFFF00000000) >> 4
    return words.astype(np.uint8), bits.view(np.int64), widths.view(np.int64)

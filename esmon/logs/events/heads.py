"""Reads the opening fields of many records at once."""

from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from esmon.logs.events.checksums import CHECKSUM, HEADER, at_every_byte
from esmon.logs.events.decoding import BULKY, MEDIA, STEP, SUMMARY, TAG, VALUE, WALL_TIME
from esmon.logs.events.stretches import Stretch
from esmon.series import Flags, Floats, Ints, Wholes

_TIME_END = HEADER + 9  # a key and a double
_FIELD = 8  # bytes: room for a key, and a varint below 2**49
_HEAD = 32  # bytes: room for the header, the time and one such field


class Heads(NamedTuple):
    """A head is a time, and a step unless that is 0. The rest of a record's data is its body."""

    times: Floats
    steps: Wholes
    ends: Ints  # of the bodies
    sizes: Ints  # of the bodies; not positive where the head is unusual


def read_heads(stretch: Stretch) -> Heads:
    starts, ends = stretch.bounds[:-1], stretch.bounds[1:] - CHECKSUM
    heads = _rows(stretch, starts, _HEAD)
    steps, widths = _keyed_numbers(heads[:, _TIME_END:], heads[:, _TIME_END] == STEP)
    sizes = ends - starts
    sizes -= widths + _TIME_END
    if np.count_nonzero(unusual := (heads[:, HEADER] != WALL_TIME) | (widths > _FIELD)):
        sizes[unusual] = 0
    return Heads(heads[:, HEADER + 1 : _TIME_END].view("<f8")[:, 0].copy(), steps, ends, sizes)


def are_media(stretch: Stretch, ends: Ints, sizes: Ints) -> Flags:
    """Which of these bodies are one value: a tag, then something that `decoding` would pass as bulky."""
    at = ends - sizes
    media: Flags = sizes > 0

    def enter(*keys: int) -> Ints:
        """Move into the field that comes next, and return where it ends."""
        nonlocal at, media
        fields = _rows(stretch, at, _FIELD)
        media &= np.isin(fields[:, 0], keys)
        lengths, widths = _keyed_numbers(fields, media)
        media &= widths <= _FIELD
        at = at + widths
        return cast(Ints, at + lengths)

    fills_the_body = (enter(SUMMARY) == ends) & (enter(VALUE) == ends)
    at = enter(TAG)
    end = enter(*MEDIA)
    media &= fills_the_body & (end - at >= BULKY) & (end <= ends)
    return media


def _rows(stretch: Stretch, places: Ints, width: int) -> NDArray[np.uint8]:
    """Places too near the block's end give other bytes; no record that holds a scalar has such a place."""
    items = at_every_byte(stretch.block, f"V{width}")
    rows: NDArray[np.uint8] = items[np.minimum(places, len(items) - 1)].view(np.uint8)
    return rows.reshape(-1, width)


def _keyed_numbers(fields: NDArray[np.uint8], wanted: Flags) -> tuple[Wholes, NDArray[np.uint8]]:
    """The varint after each wanted row's key, and their joint width: 9 if they do not fit. Others give 0."""
    numbers: Wholes = np.zeros(len(fields), np.int32)
    going_on = wanted.view(np.uint8)
    widths = going_on.copy()
    for place in range(_FIELD - 1):
        if not np.count_nonzero(going_on):
            break
        if place == 4:
            numbers = numbers.astype(np.int64)
        widths += going_on
        byte = fields[:, place + 1] * going_on
        numbers |= (byte & 0x7F).astype(numbers.dtype) << 7 * place
        going_on = (byte > 0x7F).view(np.uint8)
    return numbers, widths + going_on

"""One record at a time: finding, checking and decoding it, in bounded memory."""

import re

from esmon.logs.events.checksums import CHECKSUM, HEADER, LENGTH, checksum, claimed_length
from esmon.logs.events.decoding import Event, MalformedError, decode
from esmon.logs.events.stretches import LARGE
from esmon.logs.events.view import FileView

MAX_RECORD = 1 << 30

# The upper half of a length, a checksum that is not blank, and the key of a field that events open with.
_LIKE_A_HEADER = re.compile(rb"\0(?=\0{3}(?!\0{4}).{4}[\x09\x10\x1a\x2a\x3a])", re.DOTALL)


def header_in(piece: bytes) -> int | None:
    """Where the first sound header starts."""
    for match in _LIKE_A_HEADER.finditer(piece, LENGTH // 2):
        start = match.start() - LENGTH // 2
        if claimed_length(piece[start : start + HEADER]) is not None:
            return start
    return None


def is_intact(view: FileView, start: int, end: int) -> bool:
    return checksum(view.pieces(start + HEADER, end - CHECKSUM)) == view[end - CHECKSUM : end]


def event_in(view: FileView, start: int, end: int) -> Event | None:
    """None if the record holds something else."""
    try:
        if end - start < LARGE:
            return decode(view[start:end], HEADER, end - start - CHECKSUM)
        return decode(view, start + HEADER, end - CHECKSUM)
    except MalformedError:
        return None

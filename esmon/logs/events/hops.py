"""Steps over images and other large records, reading only their two ends."""

import struct
from collections.abc import Iterator

import numpy as np

from esmon.logs.events.checksums import CHECKSUM, FRAME, HEADER, claimed_length
from esmon.logs.events.decoding import Event, MalformedError, decode
from esmon.logs.events.records import MAX_RECORD, event_in, header_in
from esmon.logs.events.stretches import LARGE, MAX_BLOCK, Rhythm, Stretch, room_for
from esmon.logs.events.view import FileView

_END = 512  # bytes


def can_hop(view: FileView, start: int, end: int, ahead: int = 0) -> bool:
    """Whether a large record holds nothing of interest, and shows no sign of having been cut short.

    So many bytes `ahead` of it are fetched in the same read as its ending.
    """
    try:  # plain bytes are quicker than a view, and an image's fields nearly always lie in the first few
        event: Event | None = decode(view[start : start + _END], HEADER, end - start - CHECKSUM)
    except IndexError, struct.error, MalformedError:
        event = event_in(view, start, end)
    if event is None or event.scalars or event.is_start:
        return False
    view.fetch(end - _END, end + ahead)
    ending = view[end - _END : end]
    return any(ending[-CHECKSUM:]) and header_in(ending) is None


def between_images(view: FileView, first: Stretch) -> Iterator[Stretch]:
    """The stretches that follow it across large records, up to half a block in all. None is checked."""
    rhythm, at, size = Rhythm(), first.end, len(first.block)
    total = size
    while total < MAX_BLOCK // 2:
        start, room = at, room_for(size)
        while LARGE <= (length := claimed_length(view[at : at + HEADER]) or 0) <= MAX_RECORD:
            end = at + length + FRAME
            if end > view.size or not can_hop(view, at, end, ahead=room):
                return
            at = end
        if at == start:
            return
        block = np.frombuffer(view[at : at + room], np.uint8)
        stretch = Stretch.of(block, rhythm.record_bounds(block), at)
        if not (size := len(stretch.block)):
            return
        yield stretch
        at += size
        total += max(size, room // 4)

"""Walks a file from record to record: past images, around damage, and up to what is not yet written.

What it makes of a byte never depends on how much of the file had arrived. Where the end of the file, or
zeros that run to the end, leave a record in doubt, it waits there. (NFS shows unwritten bytes as zeros.)
"""

from collections.abc import Iterator
from typing import NamedTuple

from esmon.logs.events.checksums import CHECKSUM, FRAME, HEADER, LENGTH, all_intact, claimed_length
from esmon.logs.events.decoding import Event
from esmon.logs.events.hops import between_images, can_hop
from esmon.logs.events.records import MAX_RECORD, event_in, header_in, is_intact
from esmon.logs.events.stretches import LARGE, MAX_BLOCK, MIN_BLOCK, Stretch, joined, record_bounds, room_for
from esmon.logs.events.view import PAGE, PIECE, FileView

_LFS_POINTER = b"version https://git-lfs"
_FIRST_LOOK = 512  # bytes


class Single(NamedTuple):
    """One intact record."""

    offset: int
    event: Event | None  # None if it is not an event


class Damage(NamedTuple):
    offset: int
    message: str


class _UnwrittenError(Exception):
    """What comes next can be told only when more of the file is there."""


class Framer:
    """Keeps its place in one file."""

    def __init__(self) -> None:
        self.offset = 0
        self._block_size = MAX_BLOCK
        self._apart_until = 0  # one of the stretches before this offset is damaged
        self._singly_until = 0  # there is damage before this offset
        self._damaged_until: int | None = None  # while seeking a record: where the damaged one claimed to end
        self._hopped = (0, 0)  # the bounds of the last record that was passed unchecked
        self._blank_until = 0  # the file's size when it was last seen to end in zeros

    def advance(self, view: FileView) -> Iterator[Stretch | Single | Damage]:
        """Yield what follows `offset`, moving it past each thing before that is yielded."""
        try:
            while self.offset < view.size:
                if self._damaged_until is not None:
                    self._seek_record(view, self._damaged_until)
                if found := self._next(view):
                    yield found
        except _UnwrittenError, EOFError:
            return

    def _next(self, view: FileView) -> Stretch | Single | Damage | None:
        start = self.offset
        length = claimed_length(view[start : start + HEADER])
        if length is None:
            return self._bad_header(view)
        if length > MAX_RECORD:
            limit = f"the limit is {MAX_RECORD >> 30} GiB"
            return self._skip(start, start, f"the record at byte {start} claims {length:,} bytes; {limit}")
        end = start + length + FRAME
        if end > view.size:
            raise _UnwrittenError
        if 0 < length < LARGE and self._singly_until <= start <= view.size - MIN_BLOCK:
            return self._stretch(view, end)
        if length >= LARGE:
            if not any(view[end - CHECKSUM : end]):
                self._next_written(view, end - 1)  # spares reading a half-written record again at each try
            if can_hop(view, start, end):
                self._hopped, self.offset = (start, end), end
                return None
        if not is_intact(view, start, end):
            self._next_written(view, end - 1)
            return self._bad_data(start, end)
        single = Single(start, event_in(view, start, end))
        self.offset = end
        return single

    def _stretch(self, view: FileView, first_end: int) -> Stretch | None:
        """Take a block of records at once. Blocks shrink to close in on damage, and to fit between images."""
        start = self.offset
        block = view.block(start, max(start + self._block_size, first_end))
        first = Stretch.of(block, record_bounds(block), start)
        size = len(first.block)
        if 2 * size < len(block):  # what waits for its batch must not hold on to a far larger block
            first = first._replace(block=first.block.copy())
        if size:
            parts = [first, *(between_images(view, first) if start >= self._apart_until else ())]
            stretch = joined(parts)
            if all_intact(stretch.block, stretch.bounds):
                self.offset, self._block_size = parts[-1].end, room_for(size)
                return stretch
            if len(parts) > 1:
                self._apart_until = parts[-1].end
                return None
        if len(block) <= MIN_BLOCK or len(first.offsets) <= 1:
            self._singly_until = start + len(block)
        self._block_size = max(size // 2, MIN_BLOCK)
        return None

    def _bad_header(self, view: FileView) -> Damage:
        start = self.offset
        if start == 0 and any(view[LENGTH // 2 : LENGTH]):
            if _LFS_POINTER.startswith(view[0 : len(_LFS_POINTER)]):
                return self._skip(0, 0, "a Git LFS pointer, not the log itself: run `git lfs pull`")
            return self._skip(0, 0, "not an event file, or its start is damaged: no record at byte 0")
        self._next_written(view, start + HEADER - 1)
        if self._hopped[0] < self._hopped[1] == start and not is_intact(view, *self._hopped):
            return self._bad_data(*self._hopped)
        return self._skip(start, start, f"skipped damage at byte {start}: a length fails its checksum")

    def _bad_data(self, start: int, end: int) -> Damage:
        return self._skip(start, end, f"skipped the record at byte {start}: its data fails its checksum")

    def _skip(self, start: int, end: int, message: str) -> Damage:
        self.offset, self._damaged_until, self._hopped = start + 1, end, (0, 0)
        return Damage(start, message)

    def _seek_record(self, view: FileView, damaged_until: int) -> None:
        """Move to the first record after damage.

        If the damaged record was cut short, good ones lie within the length that it claims. They differ
        from content that looks like records in that they lead on, unbroken, to its end or beyond.
        """
        while True:
            self._seek_header(view)
            at = self.offset
            while at < damaged_until and (length := claimed_length(view[at : at + HEADER])) is not None:
                at += length + FRAME
            if at >= damaged_until:
                self._damaged_until = None
                return
            self._next_written(view, at + HEADER - 1)
            self.offset = at

    def _seek_header(self, view: FileView) -> None:
        size = _FIRST_LOOK
        while True:
            self.offset = self._next_written(view, self.offset + HEADER) - HEADER
            piece = view[self.offset : self.offset + size].rstrip(b"\0")
            if (found := header_in(piece)) is not None:
                self.offset += found
                return
            self.offset += len(piece) - HEADER
            size = min(2 * size, PIECE)

    def _next_written(self, view: FileView, start: int) -> int:
        """The first byte from `start` that is not zero. Of a known blank tail, only the ends are read."""
        near = min(start + PIECE, view.size)
        found = view.first_nonzero(start, near)
        if found is None:
            unseen = max(near, self._blank_until - PAGE)
            if view.first_nonzero(unseen, view.size) is not None:
                found = view.first_nonzero(near, view.size)
        if found is None:
            self._blank_until = view.size
            raise _UnwrittenError
        return found

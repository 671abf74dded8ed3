"""A file that is indexed like bytes, and read only where it is looked at."""

from collections.abc import Iterator
from io import RawIOBase
from typing import BinaryIO, cast, overload

import numpy as np
from numpy.typing import NDArray

PAGE = 4096
PIECE = 1 << 18


class FileView:
    """The first `size` bytes of a file. Raises EOFError if the file turns out to be shorter."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.size = size
        self._file = cast(RawIOBase, file)
        self._page = b""
        self._page_start = 0

    @overload
    def __getitem__(self, where: int) -> int: ...
    @overload
    def __getitem__(self, where: slice) -> bytes: ...
    def __getitem__(self, where: int | slice) -> int | bytes:
        if isinstance(where, int):
            index = where - self._page_start
            return self._page[index] if 0 <= index < len(self._page) else self[where : where + 1][0]
        start, stop = where.start - self._page_start, where.stop - self._page_start
        if start < 0 or stop > len(self._page):
            self.fetch(where.start, where.stop)
            start, stop = where.start - self._page_start, where.stop - self._page_start
        return self._page[start:stop]

    def fetch(self, start: int, stop: int) -> None:
        """Have these bytes at hand, in one read."""
        start, stop = min(start, self.size), min(stop, self.size)
        if start < self._page_start or stop > self._page_start + len(self._page):
            self._page = self.block(start, max(stop, start + PAGE)).tobytes()
            self._page_start = start

    def block(self, start: int, stop: int) -> NDArray[np.uint8]:
        """A writable copy of some bytes."""
        block = np.empty(min(stop, self.size) - start, np.uint8)
        self._file.seek(start)
        filled = self._file.readinto(block.data) or 0
        while filled < len(block):
            if not (count := self._file.readinto(block.data[filled:])):
                raise EOFError
            filled += count
        return block

    def pieces(self, start: int, stop: int) -> Iterator[bytes]:
        """Any number of bytes, in bounded memory."""
        return (self[at : min(at + PIECE, stop)] for at in range(start, stop, PIECE))

    def first_nonzero(self, start: int, stop: int) -> int | None:
        if start < stop and self[start]:
            return start
        for at in range(start, stop, PIECE):
            block = self.block(at, min(at + PIECE, stop))
            if block.max():
                return at + int((block != 0).argmax())
        return None

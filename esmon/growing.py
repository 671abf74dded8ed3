"""Columns that grow in place, so that an append costs the same however long they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Arrays = Sequence[NDArray[Any]]


class Growing:
    """Views that were handed out earlier never change."""

    def __init__(self) -> None:
        self.length = 0
        self._arrays: list[NDArray[Any]] = []

    def extend(self, piece: Arrays, expected: int = 0) -> None:
        """Add an array to each column. `expected`: the length after the pieces that are known to follow."""
        start, end = self.length, self.length + len(piece[0])
        if not self._arrays:
            if end >= expected:  # most are never appended to, so they get no room to spare
                self.mirror(piece)
                return
            self._arrays = [np.empty(expected, new.dtype) for new in piece]
        for at, (array, new) in enumerate(zip(self._arrays, piece, strict=True)):
            kind = np.promote_types(array.dtype, new.dtype)
            if end > len(array) or kind != array.dtype:
                array, old = np.empty(max(end + end // 4, expected), kind), array
                array[:start] = old[:start]
                self._arrays[at] = array  # only now, as another thread may be taking a view
            if len(new):  # a mirrored array may refuse even an empty write
                array[start:end] = new
        self.length = end

    def mirror(self, arrays: Arrays) -> None:
        """Stand for columns that grow elsewhere, in place of a copy of them."""
        self._arrays, self.length = list(arrays), len(arrays[0])

    def first(self, count: int) -> Arrays:
        return [array if len(array) == count else array[:count] for array in self._arrays]

"""Columns that grow in place, so that an append costs the same however long they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = Sequence[NDArray[Any]]


class Growing:
    """Views that were handed out earlier never change."""

    def __init__(self) -> None:
        self.length = 0
        self._arrays: list[NDArray[Any]] = []

    def extend(self, pieces: Sequence[Arrays]) -> None:
        """Each piece holds one array for each column."""
        if not self._arrays:  # most are never appended to, so they get no room to spare
            self._arrays = list(
                pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces, strict=True))
            )
            self.length = len(self._arrays[0])
            return
        for piece in pieces:
            start, end = self.length, self.length + len(piece[0])
            for at, (array, new) in enumerate(zip(self._arrays, piece, strict=True)):
                kind = np.promote_types(array.dtype, new.dtype)
                if end > len(array) or kind != array.dtype:
                    larger = np.empty(end + end // 4, kind)
                    larger[:start] = array[:start]
                    self._arrays[at] = larger  # only now, as another thread may be taking a view
                self._arrays[at][start:end] = new
            self.length = end

    def mirror(self, arrays: Arrays) -> None:
        """Stand for columns that grow elsewhere, in place of a copy of them."""
        self._arrays, self.length = list(arrays), len(arrays[0])

    def first(self, count: int) -> Arrays:
        return [array if len(array) == count else array[:count] for array in self._arrays]

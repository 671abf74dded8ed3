"""The points of one file, kept as they arrive and cut into columns only when asked for."""

import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esmon.logs.points import Column, Points, Start

# A live log arrives a few points at a time, and each arrival weighs a kilobyte until it is filed by name.
_CRUMB, _MOST_CRUMBS = 64, 24


class _GrowingColumn:
    """Grows in place, so that views handed out earlier never change."""

    def __init__(self) -> None:
        self._arrays: list[NDArray[Any]] = []
        self._length = 0
        self.batches_taken = 0

    def extend(self, parts: list[Column]) -> None:
        if not self._arrays:
            joined = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
            self._arrays = list(joined)
            self._length = len(self._arrays[0])
            return
        for part in parts:
            start, end = self._length, self._length + len(part.steps)
            for at, (array, new) in enumerate(zip(self._arrays, part, strict=True)):
                kind = np.promote_types(array.dtype, new.dtype)
                if end > len(array) or kind != array.dtype:
                    self._arrays[at] = np.empty(end + end // 2, kind)
                    self._arrays[at][:start] = array[:start]
                self._arrays[at][start:end] = new
            self._length = end

    def first(self, count: int) -> Column:
        return Column(*(array[:count] for array in self._arrays))


class Ledger:
    """One thread adds to it; any thread may ask for columns."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._batches: list[Points] = []
        self._crumbs = 0
        self._columns: dict[str, _GrowingColumn] = {}
        self._lock = threading.Lock()

    def add(self, points: Points) -> None:
        if not (counts := points.counts):
            return
        with self._lock:
            self.counts.update(counts)
            self._batches.append(points)
            self._crumbs += sum(counts.values()) < _CRUMB * len(counts)
            if self._crumbs > _MOST_CRUMBS:
                for name in self.counts:
                    self._filed(name).batches_taken = 0
                self._batches, self._crumbs = [], 0

    def column(self, name: str, count: int) -> Column:
        with self._lock:
            return self._filed(name).first(count)

    def _filed(self, name: str) -> _GrowingColumn:
        column = self._columns.get(name) or self._columns.setdefault(name, _GrowingColumn())
        if parts := [
            batch.column(name) for batch in self._batches[column.batches_taken :] if name in batch.counts
        ]:
            column.extend(parts)
        column.batches_taken = len(self._batches)
        return column


@dataclass(frozen=True, eq=False)
class Contents:
    """What a file held at one moment."""

    path: Path
    counts: Mapping[str, int]
    ledger: Ledger
    starts: tuple[Start, ...] = ()
    modified: float = 0.0
    settings: Mapping[str, object] = field(default_factory=dict)
    by_epoch: bool = False  # a table whose step is its epoch column

    def column(self, name: str) -> Column:
        return self.ledger.column(name, self.counts[name])

    @cached_property
    def first_time(self) -> float | None:
        return float(self.column(next(iter(self.counts))).times[0]) if self.counts else None

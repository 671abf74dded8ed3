"""The points of one file, kept as they arrive and cut into columns only when asked for."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from esmon.growing import Growing
from esmon.logs.points import Column, Points, Start

# A live log arrives a few points at a time, and a batch weighs a kilobyte or two, so small ones are joined.
_SMALL_POINTS, _SMALL_POINTS_A_NAME = 2048, 32


class Ledger:
    """One thread adds to it; any thread may ask for columns."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self._columns: dict[str, Growing] = {}  # those that have been asked for
        self._waiting: dict[str, list[Points]] = defaultdict(list)  # a batch goes with its last name
        self._latest: Points | None = None  # follows those, and may yet be joined with the next
        self._lock = threading.Lock()

    def add(self, points: Points) -> None:
        if not (counts := points.counts):
            return
        with self._lock:
            for name, count in counts.items():
                self.counts[name] = self.counts.get(name, 0) + count
            for name in self._columns.keys() & counts:
                self._columns[name].extend(points.column(name))
            if latest := self._latest:
                if _is_small(latest) and _is_small(points) and (both := latest.followed_by(points)):
                    points = both
                else:
                    for name in latest.counts.keys() - self._columns.keys():
                        self._waiting[name].append(latest)
            self._latest = points

    def column(self, name: str, count: int) -> Column:
        with self._lock:
            if name not in self._columns:
                column = self._columns[name] = Growing()
                batches = self._waiting.pop(name, [])
                if self._latest and name in self._latest.counts:
                    batches.append(self._latest)
                batches.reverse()
                while batches:  # each is let go as soon as it is copied
                    column.extend(batches.pop().column(name), self.counts[name])
            return Column._make(self._columns[name].first(count))


def _is_small(points: Points) -> bool:
    counts = points.counts
    return sum(counts.values()) < _SMALL_POINTS + _SMALL_POINTS_A_NAME * len(counts)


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

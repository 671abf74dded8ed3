"""The points of one file, kept as they arrive and cut into columns only when asked for."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from esmon.logs.growing import Growing
from esmon.logs.points import Column, Points, Start

# A live log arrives a few points at a time, and each arrival weighs a kilobyte until it is filed by name.
_CRUMB_POINTS, _CRUMB_POINTS_A_NAME, _MOST_CRUMBS = 256, 4, 24


class Ledger:
    """One thread adds to it; any thread may ask for columns."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self._batches: list[Points] = []
        self._crumbs = 0
        self._columns: dict[str, Growing] = defaultdict(Growing)
        self._batches_filed: dict[str, int] = {}
        self._lock = threading.Lock()

    def add(self, points: Points) -> None:
        if not (counts := points.counts):
            return
        with self._lock:
            for name, count in counts.items():
                self.counts[name] = self.counts.get(name, 0) + count
            self._batches.append(points)
            self._crumbs += sum(counts.values()) < _CRUMB_POINTS + _CRUMB_POINTS_A_NAME * len(counts)
            if self._crumbs > _MOST_CRUMBS:
                for name in self.counts:
                    self._filed(name)
                self._batches, self._batches_filed, self._crumbs = [], {}, 0

    def column(self, name: str, count: int) -> Column:
        with self._lock:
            return Column._make(self._filed(name).first(count))

    def _filed(self, name: str) -> Growing:
        unfiled = self._batches[self._batches_filed.get(name, 0) :]
        if pieces := [batch.column(name) for batch in unfiled if name in batch.counts]:
            self._columns[name].extend(pieces)
        self._batches_filed[name] = len(self._batches)
        return self._columns[name]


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

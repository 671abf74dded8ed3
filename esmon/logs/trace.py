"""One series through all of a run's files, as it was logged."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from esmon.logs.ledger import Contents
from esmon.logs.points import Column
from esmon.series import Floats, Ints

_STAMP = re.compile(r"tfevents\.(\d{9,11})\b")


def opened_at(contents: Contents) -> float:
    """When an event file was begun: the second in its name, or else the time of its first point."""
    stamp = _STAMP.search(contents.path.name)
    return float(stamp[1]) if stamp else contents.first_time or 0.0


@dataclass(frozen=True, eq=False)
class Part:
    """A file's share of a run."""

    contents: Contents
    tags: Mapping[str, str]  # the run's name for a series -> the file's

    @cached_property
    def opened(self) -> float:
        return opened_at(self.contents)

    @property
    def beginning(self) -> "Mark":
        return Mark(self, 0, max(self.opened, self.contents.first_time or 0))

    def column(self, name: str) -> Column:
        return self.contents.column(self.tags[name])

    def moments(self, column: Column) -> Floats:
        """Some writers are told the times. A file's points still come after it was begun."""
        early = self.opened - (self.contents.first_time or self.opened)
        return column.times + early if early > 0 else column.times


class Mark(NamedTuple):
    """An instant in a log."""

    part: Part | None  # None: known by its time alone
    position: int
    moment: float


class Trace:
    def __init__(self, name: str, parts: list[Part], timed: bool) -> None:
        self.name = name
        self._parts = [part for part in parts if name in part.tags]
        pieces = [part.column(name) if timed else _in_step_order(part.column(name)) for part in self._parts]
        self._starts = list(accumulate((len(piece.steps) for piece in pieces), initial=0))
        self.steps: Ints = _joined([piece.steps for piece in pieces])
        self.values: Floats = _joined([piece.values for piece in pieces])
        self.times: Floats = _joined([piece.times for piece in pieces])
        self._positions: Ints = _joined([piece.positions for piece in pieces])
        self.moments: Floats
        if not timed:
            self.moments = self._positions.astype(float)
        elif len(parts) > 1:
            self.moments = _joined(list(map(Part.moments, self._parts, pieces)))
        else:
            self.moments = self.times
        # Two points at one step may be a sanity check and the real thing; three never moved.
        if len(self) > 2 and self.steps[0] == self.steps[-1] and (self.steps == self.steps[0]).all():
            self.steps = _joined([np.arange(len(piece.steps)) for piece in pieces])

    def __len__(self) -> int:
        return len(self.steps)

    @cached_property
    def always_rises(self) -> bool:
        return bool((self.steps[1:] > self.steps[:-1]).all())

    @cached_property
    def falls(self) -> list[int]:
        """Where the step goes back, or a new file repeats the step that the last one ended on."""
        if self.always_rises:
            return []
        lower = (np.flatnonzero(self.steps[1:] < self.steps[:-1]) + 1).tolist()
        return sorted({*lower, *(at for at in self._starts[1:-1] if self.steps[at] == self.steps[at - 1])})

    @property
    def last_part(self) -> Part:
        return self._parts[-1]

    def opens_file(self, index: int) -> bool:
        return index in self._starts

    def mark(self, index: int) -> Mark:
        part = next(part for part, end in zip(self._parts, self._starts[1:], strict=True) if index < end)
        return Mark(part, int(self._positions[index]), float(self.moments[index]))

    def before(self, mark: Mark) -> int:
        """How many points were logged before the mark."""
        spans = list(pairwise(self._starts))
        if mark.part in self._parts:
            start, end = spans[self._parts.index(mark.part)]
            return start + int(self._positions[start:end].searchsorted(mark.position))
        return sum(int(self.moments[start:end].searchsorted(mark.moment)) for start, end in spans)


def _joined(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _in_step_order(column: Column) -> Column:
    """Undo a spreadsheet's sorting: steps that fall all the time, yet never repeat, are no restarts."""
    steps = column.steps
    falls = np.count_nonzero(steps[1:] < steps[:-1])
    if falls < max(2, len(steps) // 4) or len(np.unique(steps)) < len(steps):
        return column
    order = np.argsort(steps)
    return Column(steps[order], column.values[order], column.times[order], column.positions)

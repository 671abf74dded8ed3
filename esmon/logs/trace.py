"""One series through all of a run's files, as it was logged."""

import re
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from esmon.growing import Arrays, Growing
from esmon.lineage import Lineage
from esmon.logs.ledger import Contents
from esmon.logs.points import Column
from esmon.series import Floats, Ints

LONG = 10_000  # points; a shorter series is quicker to go through again than to remember
_FOR_EVER = 1 << 62
_STAMP = re.compile(r"tfevents\.(\d{9,11})\b")


def opened_at(contents: Contents) -> float:
    """When an event file was begun: the second in its name, or else the time of its first point."""
    stamp = _STAMP.search(contents.path.name)
    return float(stamp[1]) if stamp else contents.first_time or 0.0


class Part:
    """A file's share of a run."""

    def __init__(self, contents: Contents, tags: Mapping[str, str]) -> None:
        """`tags`: the run's name for a series -> the file's."""
        self.contents, self.tags = contents, tags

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


class _Tape:
    """One series' points from all its files, joined as they arrive."""

    def __init__(self, source: object) -> None:
        self.source = source
        self.columns = Growing()  # those of a Column, and the moments
        self.lineage: Lineage | None = None  # once it is long
        self.falls: list[int] = []
        self.rises_until = _FOR_EVER  # the first point whose step is not above the one before
        self.still_until = _FOR_EVER  # the first whose step differs from the first's

    def catch_up(self, name: str, parts: list[Part], timed: bool, missing: int) -> None:
        def piece(part: Part, column: Column) -> Arrays:
            return (*column, part.moments(column) if timed else column.positions)

        known = self.columns.length
        if len(parts) == 1:
            self.columns.mirror(piece(parts[0], parts[0].column(name)))
        elif not known:
            for part in parts:
                self.columns.extend(piece(part, part.column(name)), missing)
        else:
            tail = Column._make(array[-missing:] for array in parts[-1].column(name))
            self.columns.extend(piece(parts[-1], tail))
        self._survey_steps(max(known, 1))
        if self.columns.length >= LONG:
            self.lineage = self.lineage or Lineage()

    def _survey_steps(self, first_new: int) -> None:
        steps = self.columns.first(self.columns.length)[0]
        new, before = steps[first_new:], steps[first_new - 1 : -1]
        rises = new > before
        if np.count_nonzero(rises) < len(rises):
            self.rises_until = min(self.rises_until, first_new + int(rises.argmin()))
            self.falls += ((new < before).nonzero()[0] + first_new).tolist()
        if self.still_until == _FOR_EVER and len(new):
            moved = 0 if rises[0] else int((new != before).argmax())
            if new[moved] != before[moved]:
                self.still_until = first_new + moved


class Tapes:
    """What one build of a run leaves to the next, so that an append costs the same on a run of any length."""

    def __init__(self) -> None:
        self._tapes: dict[tuple[str, object], _Tape] = {}
        self._lock = threading.Lock()

    def of(self, name: str, parts: list[Part], counts: list[int], timed: bool) -> _Tape:
        """It may go on beyond the parts' `counts`, if a later build has been there first."""
        source = [part.contents.ledger for part in parts], counts[:-1]
        key = name, timed or parts[0].contents.path
        with self._lock:
            tape = self._tapes.get(key)
            if not tape or tape.source != source:
                tape = self._tapes[key] = _Tape(source)
            if missing := max(0, sum(counts) - tape.columns.length):
                tape.catch_up(name, parts, timed, missing)
            return tape


class Trace:
    steps: Ints
    values: Floats
    times: Floats
    moments: Floats | Ints

    def __init__(self, name: str, parts: list[Part], timed: bool, tapes: Tapes) -> None:
        self.name = name
        self._parts = [part for part in parts if name in part.tags]
        counts = [part.contents.counts[part.tags[name]] for part in self._parts]
        self._starts = [0, *accumulate(counts)]
        count, tape = self._starts[-1], tapes.of(name, self._parts, counts, timed)
        self.steps, self.values, self.times, self._positions, self.moments = tape.columns.first(count)
        self.always_rises, self.lineage = tape.rises_until >= count, tape.lineage
        falls = tape.falls[: bisect_left(tape.falls, count)]

        # Two points at one step may be a sanity check and the real thing; three never moved.
        if tape.still_until >= count > 2:
            self.steps = np.concatenate([np.arange(end - start) for start, end in pairwise(self._starts)])
            self.always_rises, self.lineage, falls = len(self._parts) == 1, None, self._starts[1:-1]
        # Steps that fall all the time, yet never repeat, were sorted in a spreadsheet.
        elif not timed and len(falls) >= max(2, count // 4) and len(np.unique(self.steps)) == count:
            order = self.steps.argsort()
            self.steps, self.values, self.times = self.steps[order], self.values[order], self.times[order]
            self.always_rises, self.lineage, falls = True, None, []
        # Where the step goes back, or a new file repeats the step that the last one ended on.
        repeats = [at for at in self._starts[1:-1] if self.steps[at] == self.steps[at - 1]]
        self.falls = sorted({*falls, *repeats}) if repeats else falls

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def last_part(self) -> Part:
        return self._parts[-1]

    def opens_file(self, index: int) -> bool:
        return self._starts[bisect_left(self._starts, index)] == index

    def mark(self, index: int) -> Mark:
        part = self._parts[bisect_right(self._starts, index) - 1]
        return Mark(part, int(self._positions[index]), float(self.moments[index]))

    def before(self, mark: Mark) -> int:
        """How many points were logged before the mark."""
        if mark.part in self._spans:
            start, end = self._spans[mark.part]
            return start + int(self._positions[start:end].searchsorted(mark.position))
        if len(self._parts) == 1:
            return int(self.moments.searchsorted(mark.moment))
        starts, ends, firsts, lasts = self._extents
        past = lasts < mark.moment
        astride = np.flatnonzero(~past & (firsts < mark.moment))
        within = sum(int(self.moments[starts[at] : ends[at]].searchsorted(mark.moment)) for at in astride)
        return int((ends - starts)[past].sum()) + within

    @cached_property
    def _spans(self) -> dict[Part | None, tuple[int, int]]:
        return dict(zip(self._parts, pairwise(self._starts), strict=True))

    @cached_property
    def _extents(self) -> tuple[Ints, Ints, Floats, Floats]:
        """Each file's share: where it starts and ends, and its first and last moments."""
        starts, ends = np.array(self._starts[:-1]), np.array(self._starts[1:])
        return starts, ends, self.moments[starts], self.moments[ends - 1]

"""One series through all of a run's files, as it was logged."""

from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from esmon.logs.part import Mark, Part
from esmon.logs.tapes import Tapes
from esmon.series import Floats, Ints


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
            return bisect_left(self._positions, mark.position, start, end)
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
    def _extents(self) -> tuple[Ints, Ints, Floats | Ints, Floats | Ints]:
        """Each file's share: where it starts and ends, and its first and last moments."""
        starts, ends = np.array(self._starts[:-1]), np.array(self._starts[1:])
        return starts, ends, self.moments[starts], self.moments[ends - 1]

"""Each series' points from all of a run's files, joined as they arrive."""

import threading

import numpy as np

from esmon.growing import Arrays, Growing
from esmon.lineage import Lineage
from esmon.logs.part import Part
from esmon.logs.points import Column

LONG = 10_000  # points; a shorter series is quicker to go through again than to remember
_FOR_EVER = 1 << 62


class _Tape:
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

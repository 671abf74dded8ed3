"""When the monitor looks, and at what."""

import time
from collections import deque
from enum import Enum, auto

POLL_SECONDS = 1.0
_SWEEP_SHARE = 0.008  # of one core, at most, for looking at runs that are at rest
_WORK_SHARE, _LONGEST_REST = 0.25, 0.2  # jobs that log without pause must not keep a core busy


class Scope(Enum):
    HINTED = auto()  # the files of which notifications told
    LIVE = auto()  # and those of the runs that are not at rest
    ALL = auto()


class Schedule:
    def __init__(self, poll: float | None) -> None:
        self._poll = poll
        self._next_live = self._next_all = 0.0
        self._began = self._cpu = 0.0
        self._costs: deque[float] = deque(maxlen=3)

    def begin(self, is_ordered: bool) -> Scope:
        self._began, self._cpu = time.monotonic(), time.thread_time()
        if is_ordered or self._began >= self._next_all:
            return Scope.ALL
        return Scope.LIVE if self._began >= self._next_live else Scope.HINTED

    def end(self, scope: Scope) -> float:
        """Return the seconds for which to rest, whatever news comes."""
        now = time.monotonic()
        if scope is Scope.HINTED:
            return min(_LONGEST_REST, (now - self._began) * (1 / _WORK_SHARE - 1))
        self._next_live = now + (self._poll or POLL_SECONDS)
        if scope is Scope.ALL:
            # The cheapest of late is the one that had least to read and judge; the first read everything.
            self._costs.append(time.thread_time() - self._cpu)
            is_known = not self._poll and len(self._costs) == self._costs.maxlen
            self._next_all = max(self._next_live, now + min(self._costs) / _SWEEP_SHARE if is_known else 0)
        return 0.0

    @property
    def seconds_left(self) -> float:
        return max(0.0, min(self._next_live, self._next_all) - time.monotonic())

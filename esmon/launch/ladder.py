"""Ever harder signals, with time to answer each."""

import signal
from collections.abc import Callable, Sequence

from esmon.launch.child import Child

LONGEST_SAVE = 600  # seconds for which a checkpoint that is being written puts off a signal
_SAVE_PAUSE = 1  # after it is closed: a checkpoint is often several files, or is renamed into place


class Ladder:
    def __init__(
        self, signals: Sequence[signal.Signals], first: float, interval: float, say: Callable[[str], None]
    ) -> None:
        """`first`: the time of the first signal."""
        self.sent: list[signal.Signals] = []
        self._signals, self._next, self._interval, self._say = signals, first, interval, say
        self._saving_since: float | None = None

    def is_due(self, now: float) -> bool:
        return now >= self._next

    def put_off(self, until: float) -> None:
        self._next = max(self._next, until)

    def climb(self, child: Child, now: float) -> None:
        if checkpoint := child.family.open_checkpoint():
            if self._saving_since is None:
                self._saving_since = now
                self._say(f"waiting while {checkpoint} is being written")
            if now - self._saving_since < LONGEST_SAVE:
                self.put_off(now + _SAVE_PAUSE)
                return
        number = self._signals[min(len(self.sent), len(self._signals) - 1)]
        self._say(f"sending {number.name}")
        child.signal(number)
        if number != signal.SIGKILL:
            child.signal(signal.SIGCONT)
        self.sent.append(number)
        self._next = now + self._interval

"""The processes that train one model together, and when they stop to agree."""

from collections.abc import Callable
from time import monotonic
from typing import Protocol, TypeVar, cast

from esmon.errors import EsmonError

T = TypeVar("T")
MEETING_SECONDS = 0.25  # what the ranks aim to leave between two meetings
MOST_STEPS_APART = 100  # bounds the delay when steps suddenly grow slow


class Ranks(Protocol):
    """Each method is a collective: every rank must make the same calls, in the same order."""

    @property
    def rank(self) -> int: ...

    @property
    def size(self) -> int: ...

    def share(self, value: T) -> T:
        """Rank 0's value."""

    def gather(self, value: T) -> list[T]:
        """Every rank's value, by rank."""


class Alone:
    rank, size = 0, 1

    def share(self, value: T) -> T:
        return value

    def gather(self, value: T) -> list[T]:
        return [value]


ALONE = Alone()


def on_first(ranks: Ranks, task: Callable[[], T]) -> T:
    """Run `task` on rank 0. Every rank gets its result, or its EsmonError, so that none is left waiting."""
    if ranks.size == 1:
        return task()
    result, refusal = None, None
    if ranks.rank == 0:
        try:
            result = task()
        except EsmonError as error:
            refusal = str(error)
    result, refusal = ranks.share((result, refusal))
    if refusal is not None:
        raise EsmonError(refusal)
    return cast(T, result)


class Pace:
    """Steps between meetings. Clocks differ, so rank 0 proposes a count and all count it down."""

    def __init__(self) -> None:
        self._apart, self._done, self._met = 1, 0, monotonic()

    def is_due(self) -> bool:
        self._done += 1
        return self._done >= self._apart

    def proposal(self) -> int:
        if not self._done:
            return self._apart
        fitting = int(self._done * MEETING_SECONDS / max(monotonic() - self._met, 1e-9))
        # At most doubled: the first steps only fill a device's queue, and look faster than they are.
        return max(1, min(fitting, 2 * self._apart, MOST_STEPS_APART))

    def met(self, apart: int) -> None:
        self._apart, self._done, self._met = apart, 0, monotonic()

"""The processes that train one model together."""

from collections.abc import Callable
from typing import Protocol, cast

from esmon.errors import EsmonError


class Ranks(Protocol):
    """Each method is a collective: every rank must make the same calls, in the same order."""

    @property
    def rank(self) -> int: ...

    @property
    def size(self) -> int: ...

    def share[T](self, value: T) -> T:
        """Rank 0's value."""

    def gather[T](self, value: T) -> list[T]:
        """Every rank's value, by rank."""


class Alone:
    rank, size = 0, 1

    def share[T](self, value: T) -> T:
        return value

    def gather[T](self, value: T) -> list[T]:
        return [value]


ALONE = Alone()


def on_first[T](ranks: Ranks, task: Callable[[], T]) -> T:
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

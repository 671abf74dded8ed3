"""A file's share of a run, and instants in it."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from esmon.logs.ledger import Contents
from esmon.logs.points import Column
from esmon.series import Floats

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
    def beginning(self) -> Mark:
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

"""What every reader hands over: the points that a file has gained, in the file's own order."""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import BinaryIO, NamedTuple, Protocol, Self

from esmon.series import Floats, Ints, Wholes

# Where one table holds several runs, a name is the run's label, this, and the series' name.
RUN_SEPARATOR = "\x1f"


class Column(NamedTuple):
    """One name's points."""

    steps: Ints
    values: Floats
    times: Floats  # NaN where the log has none
    positions: Wholes  # never falling within a file, and comparable across its names: a record or row number


class Start(NamedTuple):
    """A marker by which a job says that it trains again from `step`."""

    step: int
    time: float
    position: int  # points before this position were logged before the marker


class Points(Protocol):
    """Points under many names. A column may be cut out only when it is asked for."""

    @property
    def counts(self) -> Mapping[str, int]:
        """How many points each name has here; never zero."""

    def column(self, name: str) -> Column: ...

    def followed_by(self, later: Self) -> Self | None:
        """Both as one, if they can be joined. `later` is the next that the same reader gave."""


class Batch(NamedTuple):
    """What one stretch of a file held."""

    points: Points
    starts: Sequence[Start] = ()
    problems: Sequence[str] = ()  # each names the cause and the byte or line
    settings: Mapping[str, object] = MappingProxyType({})  # of the job, where the file states them
    by_epoch: bool = False  # the steps are epochs


class Reread(Exception):
    """The reader has learnt that it misread the file: drop what it gave, and call it again."""


class Reader(Protocol):
    """Follows one file. Whoever owns it makes a new one when the file is truncated or replaced."""

    @property
    def offset(self) -> int:
        """Bytes consumed. A half-written tail lies beyond, to be read again."""

    @property
    def passed_over(self) -> str | None:
        """Why the file is no log."""

    def can_go_on(self, has_grown: bool) -> bool:
        """Whether it can take up a file that has changed, given that both ends of what it read are intact."""

    def read(self, file: BinaryIO, size: int, at_rest: bool) -> Iterator[Batch]:
        """Yield what lies between `offset` and `size`. `at_rest`: nobody is writing to the file."""

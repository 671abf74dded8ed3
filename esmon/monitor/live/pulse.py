"""Whether a job lives, from what this monitor has seen change. No other host's clock is consulted."""

from pathlib import Path

from esmon.control.messages import Card
from esmon.monitor.lag import longest_pause

QUIET_SECONDS, QUIET_PACES = 90, 5
FIRST_STALL_SECONDS = 900  # until it has evaluated twice, a job may be compiling, or in its first validation


class Pulse:
    """Times are the monitor's own monotonic seconds."""

    def __init__(self, path: Path, now: float) -> None:
        self._path = path
        self._beats = False  # the card promises a heartbeat
        self._pause = 0.0
        self._checked = self._wrote = self._began = now  # `_wrote`: the card or receipt last changed
        self._beat: float | None = None
        self._logged: float | None = None
        self._logged_unsigned: float | None = None  # the first advance of the log since `_wrote`
        self._longest_gap = 0.0

    def check(self, now: float) -> None:
        """The job's own files were looked at."""
        self._checked = now

    def wrote(self, card: Card | None, has_ended: bool, now: float) -> None:
        """Its card or its receipt is new."""
        beats = bool(card and card.heartbeat_seconds and not has_ended)
        self._pause = longest_pause(self._path, card if beats else None)
        self._beats, self._wrote, self._logged_unsigned = beats, now, None

    def beat(self, now: float) -> None:
        self._beat = now

    def logged(self, now: float) -> None:
        if self._logged is not None and self._logged >= self._began:
            self._longest_gap = max(self._longest_gap, now - self._logged)
        self._logged = now
        if self._logged_unsigned is None:
            self._logged_unsigned = now

    def restarted(self, now: float) -> None:
        """Time in the queue says nothing of a job's pace."""
        self._began, self._longest_gap = now, 0.0

    @property
    def outlasts_card(self) -> bool:
        """The log keeps growing, not in one late flush, though neither card nor receipt changes."""
        if self._logged is None or self._logged_unsigned is None:
            return False
        return self._logged - self._logged_unsigned > self._pause

    @property
    def is_dead(self) -> bool:
        if not self._beats or self.outlasts_card:
            return False
        return self._checked - max(self._wrote, self._logged or self._wrote) > self._pause

    @property
    def is_awaited(self) -> bool:
        """A heartbeat is promised, and not yet given up on."""
        return self._beats and not self.outlasts_card and not self.is_dead

    def is_alive(self, pace: float, now: float) -> bool:
        """`pace`: the seconds between evaluations by the log's own clock, or 0."""
        signs = [sign for sign in (self._beat, self._logged) if sign is not None]
        if not signs or self.is_dead:
            return False
        return now - max(signs) < max(QUIET_SECONDS, self._pause, QUIET_PACES * max(self._longest_gap, pace))

    def silence(self, pace: float, now: float) -> tuple[float, float] | None:
        """For a job whose heart beats: the seconds since it last logged, and its longest usual gap."""
        if self._beat is None or not self.is_awaited:
            return None
        silent = now - max(self._began, self._logged or self._began)
        is_under_way = pace > 0 and self._logged is not None and self._logged >= self._began
        if is_under_way or silent > FIRST_STALL_SECONDS:
            return silent, max(pace, self._longest_gap)
        return None

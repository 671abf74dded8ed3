"""Every run as it would stand under a rule, kept fresh without keeping the monitor from its work."""

import time
from functools import partial

from esmon.monitor.snapshot import RunSnapshot, Snapshot
from esmon.settings import Rule
from esmon.tui.desk import Desk
from esmon.tui.feed import Source

type Runs = tuple[RunSnapshot, ...]
REST = 4  # times as long as the last preview took, before the same rule is tried on newer logs


class Preview:
    def __init__(self, desk: Desk, source: Source) -> None:
        self._desk, self._source = desk, source
        self._answer: tuple[Rule, Runs] | None = None
        self.present: Runs = ()  # the same logs under the rule in force, since the screen may show later ones
        self._asked_of: Snapshot | None = None
        self._is_waiting = False
        self._rested = 0.0

    def of(self, rule: Rule) -> Runs | None:
        """None until the monitor has answered for this rule, and for every run."""
        snapshot = self._desk.snapshot
        runs = self._answer[1] if self._answer and self._answer[0] == rule else None
        is_stale = snapshot is not self._asked_of and time.monotonic() >= self._rested
        if (runs is None or is_stale) and not self._is_waiting and not snapshot.loading:
            self._is_waiting, self._asked_of, asked = True, snapshot, time.monotonic()
            new, present = self._source.preview(rule), self._source.preview(self._source.rule)
            answered = partial(self._answered, rule, asked)
            self._desk.expect(new, lambda after: self._desk.expect(present, partial(answered, after)))
        return runs

    def _answered(self, rule: Rule, asked: float, runs: Runs, present: Runs) -> None:
        now = time.monotonic()
        self._answer, self.present = (rule, runs), present
        self._is_waiting, self._rested = False, now + REST * (now - asked)

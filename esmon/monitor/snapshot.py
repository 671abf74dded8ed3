"""Frozen views of the watched runs: all that a screen or a report is handed."""

from dataclasses import dataclass
from enum import StrEnum

from esmon.control.mailbox import Mail
from esmon.judge.verdict import Point, Verdict
from esmon.series import Problem, Run
from esmon.settings import Rule


class State(StrEnum):
    """What a run needs from the user, most urgent first."""

    STOP_NOW = "stop now"  # alive, and the rule holds
    REQUESTED = "requested"  # a sentinel is written, and the job has not answered
    SEEN = "seen"  # the job is winding up
    DIVERGED = "diverged"  # its losses are non-finite or exploded, and no stop is due or possible
    STALLED = "stalled"  # its heart beats, but its log has been silent far longer than its own pace
    DEAD = "dead"  # a card, no receipt, and a heartbeat that has stood still
    FAILED = "failed"
    HELD = "held"  # out of patience, with a reason to wait
    WAITING = "waiting"  # using up patience
    IMPROVING = "improving"
    UNJUDGED = "unjudged"  # alive, with nothing to judge
    INTERRUPTED = "interrupted"
    RESTORED = "restored"
    STOPPED = "stopped"
    FINISHED = "finished"
    QUIET = "quiet"  # no receipt, and no sign of life since this monitor began


@dataclass(frozen=True, eq=False)
class RunSnapshot:
    """The same object is handed over again for as long as nothing about the run changes."""

    run: Run
    rule: Rule
    verdict: Verdict
    mail: Mail
    alive: bool
    state: State
    why: str  # a phrase that goes with the state
    exempt: bool = False  # the user has taken it out of auto-stop

    @property
    def best(self) -> Point | None:
        """Of all evaluations so far. The verdict's own is the best up to the rule's first firing."""
        return self.verdict.standing.best if self.verdict.standing else None


@dataclass(frozen=True, eq=False)
class Snapshot:
    runs: tuple[RunSnapshot, ...] = ()  # by name
    problems: tuple[Problem, ...] = ()
    armed: bool = False
    loading: tuple[int, int] | None = None  # files read, and of how many, while some are not

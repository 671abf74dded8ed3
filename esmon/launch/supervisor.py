"""Sees a launched job through: passes on requests, waits, signals, and says how it ended."""

import signal
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from esmon.control.mailbox import Mailbox, Stage
from esmon.control.messages import Request
from esmon.launch import standin
from esmon.launch.child import Child
from esmon.launch.ladder import Ladder
from esmon.launch.lookout import Lookout
from esmon.launch.ownership import Ownership
from esmon.monitor.snapshot import RunSnapshot, Snapshot, State
from esmon.report.plain import Narrator, best_of

TERMINATED = "terminated, not restored"
LEAST_INTERVAL = 2  # seconds between two signals, and for what a job leaves behind to end by itself
_TICK_SECONDS = 0.1
_STOP = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
_SWEEP = (signal.SIGTERM, signal.SIGKILL)


class Supervisor:
    def __init__(
        self, child: Child, lookout: Lookout, ownership: Ownership, grace: float, say: Callable[[str], None]
    ) -> None:
        self._child, self._lookout, self._ownership, self._say = child, lookout, ownership, say
        self._grace, self._interval = grace, max(grace, LEAST_INTERVAL)
        self._snapshot: Snapshot | None = None
        self._narrator = Narrator(in_full=False, known=lookout.snapshot)
        self._owned: list[RunSnapshot] = []
        self._requests: dict[Path, Request] = {}  # those that the job has yet to honour
        self._taken_over: set[Path] = set()
        self._said: set[str] = set()
        self._ladder: Ladder | None = None

    def run(self) -> int:
        """Return the job's exit status, once none of its processes is left."""
        child = self._child
        while child.status is None:
            child.attend(_TICK_SECONDS)
            self._see(self._lookout.snapshot)
            if child.status is None:
                self._enforce(time.monotonic())
        self._lookout.disarm()
        self._sweep()
        self._see(self._lookout.close())
        for run in self._owned:
            self._conclude(run)
        if not self._owned:
            self._say("the job wrote no log here that esmon could tell to be its own")
        return child.status

    @property
    def _has_signalled(self) -> bool:
        return bool(self._ladder and self._ladder.sent)

    def _see(self, snapshot: Snapshot) -> None:
        if snapshot is self._snapshot:
            return
        self._snapshot, ownership = snapshot, self._ownership
        ownership.survey(snapshot.runs, self._child.family)
        self._owned = list(filter(ownership.owns, snapshot.runs))
        shown = replace(snapshot, runs=tuple(self._owned))
        names = {run.run.name for run in shown.runs}
        for line in self._narrator.changes(shown):
            self._say(line)
        for run in snapshot.runs:
            if run.state is State.STOP_NOW and run.run.name not in names:
                self._say_once(f"{run.run.name}: the rule holds, but nothing shows that this job writes it")
        for run in self._owned:
            self._take_over(run)
        if not self._has_signalled:
            self._hear_requests()

    def _take_over(self, run: RunSnapshot) -> None:
        """A job with a card writes it before it logs, so one that logs without a new card has none."""
        earlier, path = self._ownership.earlier(run), run.run.path
        if earlier and path not in self._taken_over and run.run.progress != earlier.progress:
            self._taken_over.add(path)
            if not self._ownership.fresh_card(run):
                standin.take_over(run, earlier.mail)

    def _hear_requests(self) -> None:
        requests = {}
        for run in self._owned:
            request, path, earlier = run.mail.request, run.run.path, self._ownership.earlier(run)
            if not request or run.mail.receipt:
                continue
            if not self._ownership.fresh_card(run):
                old = earlier and earlier.mail
                is_stale = old and (old.request, old.journal) == (request, run.mail.journal)
                if is_stale or standin.decline_if_improved(run, request):
                    continue
                if self._requests.get(path) != request:
                    standin.acknowledge(run, request)
            requests[path] = request
        if requests.keys() - self._requests.keys() and self._child.status is None:
            self._say(f"the job has {self._grace:g} s to stop by itself")
            self._ladder = Ladder(_STOP, time.monotonic() + self._grace, self._interval, self._say)
        self._requests = requests
        self._ladder = self._ladder if requests else None

    def _enforce(self, now: float) -> None:
        ladder = self._ladder
        if not ladder or not ladder.is_due(now):
            return
        # The snapshot may be a moment old, and a signal cannot be taken back.
        mails = [Mailbox(path).read() for path in self._requests]
        if not ladder.sent and not any(mail.request for mail in mails):
            return
        if self._is_winding_up() or any(mail.stage in (Stage.STOPPED, Stage.RESTORED) for mail in mails):
            ladder.put_off(now + self._interval)
        elif not ladder.sent and (other := self._other_at_work()):
            self._say_once(f"not ending the job while {other.run.name} goes on")
            ladder.put_off(now + LEAST_INTERVAL)
        else:
            ladder.climb(self._child, now)

    def _is_winding_up(self) -> bool:
        runs = (run for run in self._owned if run.state is not State.DEAD and self._ownership.fresh_card(run))
        return any(Mailbox(run.run.path).read().stage is Stage.SEEN for run in runs)

    def _other_at_work(self) -> RunSnapshot | None:
        """One command may train several models, side by side or in turn."""
        others = (run for run in self._owned if run.run.path not in self._requests and not run.mail.receipt)
        return next((run for run in others if run.alive and run.verdict.metric), None)

    def _sweep(self) -> None:
        """A wrapper may die at a signal while the trainer under it is still saving."""
        child, now = self._child, time.monotonic()
        wait = self._interval if child.was_signalled or self._has_signalled else LEAST_INTERVAL
        ladder = Ladder(_SWEEP, now + wait, self._interval, lambda line: self._say(f"left behind: {line}"))
        while child.family.members() and ladder.sent.count(signal.SIGKILL) < 2:
            child.attend(_TICK_SECONDS)
            self._see(self._lookout.snapshot)
            if ladder.is_due(now := time.monotonic()) and not self._is_winding_up():
                ladder.climb(child, now)

    def _conclude(self, run: RunSnapshot) -> None:
        receipt = run.mail.receipt
        if run.run.path not in self._requests or (receipt and receipt.state in ("stopped", "finished")):
            return  # `changes` has told of its own receipt
        if self._has_signalled:
            is_stop, outcome = True, TERMINATED
        elif self._ownership.fresh_card(run):
            return  # cut short from outside: the request waits for whoever resumes it
        else:
            is_stop = self._child.status == 0 and not self._child.was_signalled
            outcome = "ended by itself; nothing shows a restore"
        metric = f"{run.verdict.metric.name}: " if run.verdict.metric else ""
        self._say(f"{run.run.name}: {outcome}; {metric}{best_of(run)}")
        try:
            standin.sign_off(run, "stopped" if is_stop else "interrupted", outcome)
        except OSError as error:
            self._say(f"{run.run.name}: the receipt could not be written: {error.strerror}")

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._say(line)

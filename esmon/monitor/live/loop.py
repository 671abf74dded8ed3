"""The loop that follows logs and, when armed, stops jobs; and the orders that other threads may give it."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from esmon.monitor import requests
from esmon.monitor.live.roster import Roster
from esmon.monitor.live.rounds import Rounds
from esmon.monitor.live.schedule import Schedule, Scope
from esmon.monitor.live.watched import Watched
from esmon.monitor.orders import Orders
from esmon.monitor.snapshot import RunSnapshot, Snapshot
from esmon.settings import Override, Rule, rule_for

if TYPE_CHECKING:
    from esmon.monitor.live.hooks import Hooks


class Monitor:
    def __init__(
        self,
        paths: Sequence[Path],
        rule: Rule,
        armed: bool = False,
        poll: float | None = None,
        overrides: tuple[Override, ...] = (),
        hooks: Hooks | None = None,
        only_for: Callable[[RunSnapshot], bool] | None = None,
    ) -> None:
        """`poll`: look every so many seconds, and do without file notifications.

        `only_for` picks the runs to act on and to run hooks for. It is asked on the monitor's thread.
        """
        self.rule, self.armed = rule, armed
        self.paths, self.poll, self._overrides = paths, poll, overrides
        self._roster, self._orders = Roster(paths), Orders()
        self._rounds = Rounds(self._roster, self._orders, overrides, hooks, only_for)

    def run(self, publish: Callable[[Snapshot], None]) -> None:
        """Watch until `close`. `publish` gets each new snapshot on this thread, and must not block."""
        orders, schedule = self._orders, Schedule(self.poll)
        hints = published = None
        if self.poll is None:
            from esmon.monitor.live.hints import Hints

            with suppress(OSError):  # other programs have used up the inotify instances
                hints = Hints(self.paths, orders.wake)
        try:
            while not orders.closed.is_set():
                orders.wake.clear()
                paths = hints.take() if hints else set()
                scope = schedule.begin(orders.are_waiting)
                if scope is Scope.LIVE:
                    paths |= self._roster.files_of(self._rounds.awake())
                snapshot = self.step(None if scope is Scope.ALL else paths, scope is not Scope.HINTED)
                if snapshot is not published:
                    publish(published := snapshot)
                if not snapshot.loading and not orders.closed.wait(schedule.end(scope)):
                    orders.wake.wait(schedule.seconds_left)
        finally:
            if hints:
                hints.close()

    def step(self, only: Collection[str] | None = None, with_live: bool = True) -> Snapshot:
        """Look once, at everything or `only` at some paths, and act. With no change, the same snapshot.

        `with_live`: also at the runs whose state the mere passing of time can change.
        """
        self._orders.carry_out()
        return self._rounds.make(self.rule, self.armed, only, with_live)

    def close(self) -> None:
        self._orders.close()

    # Any thread may give these orders. They are carried out between two looks, on the monitor's thread.

    def arm(self, armed: bool) -> Future[None]:
        return self._orders.give(lambda: setattr(self, "armed", armed))

    def use(self, rule: Rule) -> Future[None]:
        return self._orders.give(lambda: setattr(self, "rule", rule))

    def exempt(self, name: str, exempt: bool) -> Future[None]:
        return self._orders.give(lambda: setattr(self._rounds.rouse(name), "exempt", exempt))

    def stop(self, name: str, reason: str = "asked from the dashboard") -> Future[str]:
        """A person's stop. The result is a phrase that says what came of it."""

        def ask() -> str:
            job = self._rounds.rouse(name).job
            job.check_mail(time.monotonic())
            return requests.ask(job.mailbox, reason, job.mail)

        return self._orders.give(ask)

    def cancel(self, name: str) -> Future[str]:
        return self._orders.give(lambda: requests.cancel(self._rounds.rouse(name).job.mailbox))

    def preview(self, rule: Rule) -> Future[tuple[RunSnapshot, ...]]:
        """Every run as it would stand under `rule`, judged on another thread so that no stop waits."""
        outcome: Future[tuple[RunSnapshot, ...]] = Future()

        def judge_all(twins: list[Watched]) -> None:
            runs, now = [], time.monotonic()
            for twin in twins:
                with suppress(Exception):  # a run that cannot be judged is not stopped either
                    runs.append(twin.look(rule_for(twin.job.run.name, rule, self._overrides), False, now))
            outcome.set_result(tuple(runs))

        def begin() -> None:
            if outcome.set_running_or_notify_cancel():
                twins = [watched.twin() for watched in self._roster.watched.values()]
                threading.Thread(target=judge_all, args=(twins,), daemon=True).start()

        self._orders.give(begin)
        return outcome

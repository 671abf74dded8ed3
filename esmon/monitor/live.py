"""The loop that follows logs, judges them and, when armed, stops jobs."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING

from esmon.control.messages import Cut
from esmon.errors import EsmonError
from esmon.monitor import requests
from esmon.monitor.audit import check_metric
from esmon.monitor.orders import Orders
from esmon.monitor.roster import Roster
from esmon.monitor.schedule import Schedule, Scope
from esmon.monitor.snapshot import RunSnapshot, Snapshot
from esmon.monitor.watched import Watched
from esmon.series import Problem
from esmon.settings import Override, Rule, rule_for
from esmon.vocabulary import role_of

if TYPE_CHECKING:
    from esmon.monitor.hooks import Hooks


class Monitor:
    def __init__(
        self,
        paths: Sequence[Path],
        rule: Rule,
        armed: bool = False,
        poll: float | None = None,
        overrides: tuple[Override, ...] = (),
        hooks: "Hooks | None" = None,
        only_for: Callable[[RunSnapshot], bool] | None = None,
    ) -> None:
        """`poll`: look every so many seconds, and do without file notifications.

        `only_for` picks the runs to act on and to run hooks for. It is asked on the monitor's thread.
        """
        self.rule, self.armed = rule, armed
        self.paths, self.poll, self._overrides = paths, poll, overrides
        self._hooks, self._only_for = hooks, only_for
        self._roster = Roster(paths)
        self._live: set[Watched] = set()  # the runs that are not at rest
        self._failures: dict[Watched, Problem] = {}
        self._snapshot: Snapshot | None = None
        self._terms: object = None
        self._has_news = True
        self._wake, self._closed = threading.Event(), threading.Event()
        self._orders = Orders(self._wake)

    def run(self, publish: Callable[[Snapshot], None]) -> None:
        """Watch until `close`. `publish` gets each new snapshot on this thread, and must not block."""
        hints, schedule, published = None, Schedule(self.poll), None
        if self.poll is None:
            from esmon.monitor.hints import Hints

            hints = Hints(self.paths, self._wake)
        try:
            while not self._closed.is_set():
                self._wake.clear()
                paths = hints.take() if hints else set()
                scope = schedule.begin(self._orders.are_waiting)
                if scope is Scope.LIVE:
                    paths |= self._roster.files_of(self._awake())
                snapshot = self.step(None if scope is Scope.ALL else paths, scope is not Scope.HINTED)
                if snapshot is not published:
                    publish(published := snapshot)
                if not snapshot.loading:
                    self._closed.wait(schedule.end(scope))
                    if not self._closed.is_set():
                        self._wake.wait(schedule.seconds_left)
        finally:
            if hints:
                hints.close()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()

    # Any thread may give these orders. They are carried out between two looks, on the monitor's thread.

    def arm(self, armed: bool) -> Future[None]:
        return self._orders.give(lambda: setattr(self, "armed", armed))

    def use(self, rule: Rule) -> Future[None]:
        return self._orders.give(lambda: setattr(self, "rule", rule))

    def preview(self, rule: Rule) -> Future[tuple[RunSnapshot, ...]]:
        """Every run as it would stand under `rule`, judged on another thread so that no stop waits."""
        twins = self._orders.give(lambda: [watched.twin() for watched in self._roster.watched.values()])
        outcome: Future[tuple[RunSnapshot, ...]] = Future()

        def judge_all() -> None:
            if outcome.set_running_or_notify_cancel():
                now = time.monotonic()
                try:
                    outcome.set_result(
                        tuple(w.look(self._rule_of(w, rule), False, now) for w in twins.result())
                    )
                except Exception as error:
                    outcome.set_exception(error)

        twins.add_done_callback(lambda _: threading.Thread(target=judge_all, daemon=True).start())
        return outcome

    def exempt(self, name: str, exempt: bool) -> Future[None]:
        return self._orders.give(lambda: setattr(self._named(name), "exempt", exempt))

    def stop(self, name: str, reason: str = "asked from the dashboard") -> Future[str]:
        """A person's stop. The result is a phrase that says what came of it."""

        def ask() -> str:
            job = self._named(name).job
            job.check_mail(time.monotonic())
            return requests.ask(job.mailbox, reason, job.mail)

        return self._orders.give(ask)

    def cancel(self, name: str) -> Future[str]:
        return self._orders.give(lambda: requests.cancel(self._named(name).job.mailbox))

    def _named(self, name: str) -> Watched:
        if name not in self._roster.watched:
            raise EsmonError(f"{name}: the run is gone")
        self._live.add(watched := self._roster.watched[name])
        watched.dozes_until = 0
        return watched

    def _awake(self) -> set[Watched]:
        now = time.monotonic()
        return {watched for watched in self._live if watched.dozes_until <= now}

    def _rule_of(self, watched: Watched, rule: Rule | None = None) -> Rule:
        return rule_for(watched.job.run.name, rule or self.rule, self._overrides)

    def step(self, only: Collection[str] | None = None, with_live: bool = True) -> Snapshot:
        """Look once, at everything or `only` at some paths, and act. With no change, the same snapshot.

        `with_live`: also at the runs whose state the mere passing of time can change.
        """
        self._orders.carry_out()
        roster = self._roster
        was_loaded, enrolled = roster.loaded, roster.watched
        touched = roster.refresh(only)
        if roster.loaded and not was_loaded and not self._only_for:
            self._check_metric()
        if self._terms != (terms := (self.rule, self.armed)):
            self._terms, touched = terms, set(roster.watched.values())
        if roster.watched is not enrolled:
            self._live = set(filter(roster.has, self._live))
            self._failures = {w: problem for w, problem in self._failures.items() if roster.has(w)}
        self._has_news |= only is None or roster.watched is not enrolled
        for watched in touched | self._awake() if with_live else touched:
            failure = self._failures.pop(watched, None)
            try:
                run = self._look(watched)
                if self.armed and roster.loaded and watched.due() and self._may_act_on(run):
                    self._act(watched)
            except Exception as error:  # one run must not leave all the others unwatched
                message = f"cannot be judged, and will not be stopped: {type(error).__name__}: {error}"
                self._failures[watched] = Problem(watched.job.run.path, message)
            self._has_news |= failure != self._failures.get(watched)
        return self._published()

    def _check_metric(self) -> None:
        runs = self._roster.library.runs.values()
        # Before a first evaluation, a metric that is missing may be yet to come.
        if self.rule.metric and any(role_of(name).split == "val" for run in runs for name in run.series):
            check_metric(self.rule, runs)

    def _may_act_on(self, run: RunSnapshot) -> bool:
        return not self._only_for or self._only_for(run)

    def _look(self, watched: Watched, exact: bool = False) -> RunSnapshot:
        before = watched.snapshot
        run = watched.look(self._rule_of(watched), self.armed, time.monotonic(), exact)
        (self._live.discard if watched.is_at_rest else self._live.add)(watched)
        if run is not before:
            self._has_news = True
            if self._hooks and self._may_act_on(run):
                self._hooks.notice(run, self.armed, self._report_news)
        return run

    def _report_news(self) -> None:
        self._has_news = True
        self._wake.set()

    def _act(self, watched: Watched) -> None:
        # Judging took time, and a stop cannot be taken back: look at this run's files once more.
        for other in self._roster.refresh(self._roster.files_of([watched])) - {watched}:
            self._look(other)
        run = self._look(watched, exact=True)
        # An order that is waiting may be to disarm.
        if not self._roster.has(watched) or self._orders.are_waiting or not (due := watched.due()):
            return
        try:
            requests.make(watched.job.mailbox, due, run, watched.job.written.request)
        except OSError as error:
            what = "rate cut" if isinstance(due, Cut) else "stop"
            message = f"the {what} could not be requested, and will be tried again: {error.strerror}"
            self._failures[watched] = Problem(watched.job.mailbox.stop_path, message)
        watched.job.check_mail(time.monotonic())
        self._look(watched)

    def _published(self) -> Snapshot:
        if self._snapshot and not self._has_news:
            return self._snapshot
        self._has_news = False
        library = self._roster.library
        runs = tuple(watched.snapshot for watched in self._roster.watched.values() if watched.snapshot)
        problems = (
            *self._failures.values(),
            *(self._hooks.problems if self._hooks else ()),
            *library.problems,
            *(Problem(*problem) for run in runs for problem in run.mail.problems),
        )
        new = Snapshot(runs, problems, self.armed, library.loading)
        if not self._snapshot or vars(new) != vars(self._snapshot):
            self._snapshot = new
        return self._snapshot

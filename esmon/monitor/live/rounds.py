"""One look at the runs: read what is new, judge it, make the requests that are due, and take a snapshot."""

import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from esmon.control.messages import Cut
from esmon.errors import EsmonError
from esmon.monitor import requests
from esmon.monitor.audit import check_metric
from esmon.monitor.live.roster import Roster
from esmon.monitor.live.watched import Watched
from esmon.monitor.orders import Orders
from esmon.monitor.snapshot import RunSnapshot, Snapshot
from esmon.series import Problem
from esmon.settings import Override, Rule, rule_for
from esmon.vocabulary import role_of

if TYPE_CHECKING:
    from esmon.monitor.live.hooks import Hooks


class Rounds:
    """For the monitor's thread alone."""

    def __init__(
        self,
        roster: Roster,
        orders: Orders,
        overrides: tuple[Override, ...],
        hooks: Hooks | None,
        only_for: Callable[[RunSnapshot], bool] | None,
    ) -> None:
        self._roster, self._orders, self._overrides = roster, orders, overrides
        self._hooks, self._only_for = hooks, only_for
        self._rule, self._armed, self._may_act = Rule(), False, False
        self._live: set[Watched] = set()  # the runs that are not at rest
        self._problems: dict[Watched, list[Problem]] = {}  # of their control files, or in judging or asking
        self._snapshot: Snapshot | None = None
        self._has_news = True

    def awake(self) -> set[Watched]:
        """The runs that are worth a look each second."""
        now = time.monotonic()
        alert = {watched for watched in self._live if watched.dozes_until <= now}
        return alert | self._live.intersection(self._roster.newcomers)

    def rouse(self, name: str) -> Watched:
        """The run that an order is for. The next round looks at it."""
        if name not in self._roster.watched:
            raise EsmonError(f"{name}: the run is gone")
        self._live.add(watched := self._roster.watched[name])
        watched.dozes_until = 0
        return watched

    def make(self, rule: Rule, armed: bool, only: Collection[str] | None, with_awake: bool) -> Snapshot:
        roster = self._roster
        was_loaded, self._armed = roster.loaded, armed
        touched = self._refresh(only)
        if roster.loaded and not was_loaded and not self._only_for:
            self._check_metric(rule)
        may_act = armed and roster.loaded  # until then, any run may have a file that is still unread
        if (rule, may_act) != (self._rule, self._may_act):
            self._rule, self._may_act, touched = rule, may_act, set(roster.watched.values())
        self._has_news |= only is None
        for watched in touched | self.awake() if with_awake else touched:
            self._visit(watched)
        return self._snapshot_now()

    def _refresh(self, only: Collection[str] | None) -> set[Watched]:
        roster, enrolled = self._roster, self._roster.watched
        touched = roster.refresh(only)
        if roster.watched is not enrolled:
            self._live = set(filter(roster.has, self._live))
            self._problems = {
                watched: found for watched, found in self._problems.items() if roster.has(watched)
            }
            self._has_news = True
        return touched

    def _check_metric(self, rule: Rule) -> None:
        runs = self._roster.library.runs.values()
        # Before a first evaluation, a metric that is missing may be yet to come.
        if rule.metric and any(role_of(name).split == "val" for run in runs for name in run.series):
            check_metric(rule, runs)

    def _visit(self, watched: Watched, is_to_act: bool = True) -> None:
        if not self._roster.has(watched):  # it went while another run was acted on
            return
        failure = None
        try:
            run = self._look(watched)
            if is_to_act and self._may_act and watched.due() and self._is_ours(run):
                failure = self._act(watched)
        except Exception as error:  # one run must not leave all the others unwatched
            message = f"cannot be judged, and will not be stopped: {type(error).__name__}: {error}"
            failure = Problem(watched.job.run.path, message)
        problems = [failure] if failure else []
        problems += [Problem(*problem) for problem in watched.job.written.problems]
        self._has_news |= problems != self._problems.pop(watched, [])
        if problems:
            self._problems[watched] = problems

    def _is_ours(self, run: RunSnapshot) -> bool:
        return not self._only_for or self._only_for(run)

    def _look(self, watched: Watched, exact: bool = False) -> RunSnapshot:
        before, rule = watched.snapshot, rule_for(watched.job.run.name, self._rule, self._overrides)
        run = watched.look(rule, self._may_act, time.monotonic(), exact)
        (self._live.discard if watched.is_at_rest else self._live.add)(watched)
        if run is not before:
            self._has_news = True
            if self._hooks and self._is_ours(run):
                self._hooks.notice(run, self._armed, self._report_news)
        return run

    def _report_news(self) -> None:
        """From a hook's thread."""
        self._has_news = True
        self._orders.wake.set()

    def _act(self, watched: Watched) -> Problem | None:
        # Judging took time, and a stop cannot be taken back: look at this run's files once more.
        for other in self._refresh(self._roster.files_of([watched])) - {watched}:
            self._visit(other, is_to_act=False)
        # An order that is waiting may be to disarm.
        if not self._roster.has(watched) or self._orders.are_waiting:
            return None
        run, failure = self._look(watched, exact=True), None
        if due := watched.due():
            try:
                requests.make(watched.job.mailbox, due, run, watched.job.written.request)
            except OSError as error:
                what = "rate cut" if isinstance(due, Cut) else "stop"
                message = f"the {what} could not be requested, and will be tried again: {error.strerror}"
                failure = Problem(watched.job.mailbox.stop_path, message)
            watched.job.check_mail(time.monotonic())
            self._look(watched)
        return failure

    def _snapshot_now(self) -> Snapshot:
        if self._snapshot and self._snapshot.armed == self._armed and not self._has_news:
            return self._snapshot
        self._has_news = False
        library = self._roster.library
        runs = tuple(filter(None, [watched.snapshot for watched in self._roster.watched.values()]))
        troubled = sorted(self._problems, key=lambda watched: watched.job.run.name)
        problems = (
            *(problem for watched in troubled for problem in self._problems[watched]),
            *(self._hooks.problems if self._hooks else ()),
            *library.problems,
        )
        new = Snapshot(runs, problems, self._armed, library.loading)
        if not self._snapshot or vars(new) != vars(self._snapshot):
            self._snapshot = new
        return self._snapshot

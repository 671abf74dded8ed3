"""The loop that follows logs, judges them and, when armed, stops jobs."""

import os
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

from esmon.errors import EsmonError
from esmon.logs.library import Library
from esmon.monitor import requests
from esmon.monitor.audit import check_metric
from esmon.monitor.snapshot import RunSnapshot, Snapshot
from esmon.monitor.watched import Watched
from esmon.series import Problem, Run
from esmon.settings import Override, Rule, rule_for
from esmon.vocabulary import role_of

POLL_SECONDS = 1.0
_POLL_SHARE = 0.01  # of one core, at most, for looking at files that have not changed
_WORK_SHARE, _LONGEST_REST = 0.25, 0.2  # jobs that log without pause must not keep a core busy
_LOAD_SECONDS = 0.3  # between snapshots while there is much to read
_T = TypeVar("_T")


class Monitor:
    def __init__(
        self,
        paths: Sequence[Path],
        rule: Rule,
        armed: bool = False,
        poll: float | None = None,
        overrides: tuple[Override, ...] = (),
    ) -> None:
        """`poll`: look every so many seconds, and do without file notifications."""
        self.rule, self.armed = rule, armed
        self.paths, self.poll, self._overrides = paths, poll, overrides
        self._orders: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._library = Library(paths)
        self._watched: dict[str, Watched] = {}
        self._gone: dict[Path, Watched] = {}
        self._by_control_file: dict[str, Watched] = {}
        self._failures: dict[Path, Problem] = {}
        self._snapshot: Snapshot | None = None
        self._loaded = False
        self._wake, self._closed = threading.Event(), threading.Event()

    def run(self, publish: Callable[[Snapshot], None]) -> None:
        """Watch until `close`. `publish` gets each new snapshot on this thread, and must not block."""
        hints = None
        if self.poll is None:
            from esmon.monitor.hints import Hints

            hints = Hints(self.paths, self._wake)
        next_poll, poll_cost = 0.0, 0.0
        try:
            while not self._closed.is_set():
                self._wake.clear()
                began, before = time.monotonic(), self._snapshot
                hinted = hints.take() if hints else set()
                is_poll = began >= next_poll or not self._orders.empty()
                cpu = time.thread_time()
                snapshot = self.step(None if is_poll else hinted)
                if snapshot is not before:
                    publish(snapshot)
                elif is_poll:
                    poll_cost = time.thread_time() - cpu
                now = time.monotonic()
                if is_poll:
                    next_poll = now + (self.poll or max(POLL_SECONDS, poll_cost / _POLL_SHARE))
                if not self._library.loading:
                    if not is_poll:
                        self._closed.wait(min(_LONGEST_REST, (now - began) * (1 / _WORK_SHARE - 1)))
                    self._wake.wait(max(0, next_poll - time.monotonic()))
        finally:
            if hints:
                hints.close()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()

    # Any thread may give these orders. They are carried out between two looks, on the monitor's thread.

    def arm(self, armed: bool) -> Future[None]:
        return self._order(lambda: setattr(self, "armed", armed))

    def use(self, rule: Rule) -> Future[None]:
        return self._order(lambda: setattr(self, "rule", rule))

    def preview(self, rule: Rule) -> Future[tuple[RunSnapshot, ...]]:
        """Every run as it would stand under `rule`. Nothing changes."""

        def judged() -> tuple[RunSnapshot, ...]:
            return tuple(w.preview(self._rule_of(w, rule), time.monotonic()) for w in self._watched.values())

        return self._order(judged)

    def exempt(self, name: str, exempt: bool) -> Future[None]:
        return self._order(lambda: setattr(self._named(name), "exempt", exempt))

    def stop(self, name: str, reason: str = "asked from the dashboard") -> Future[str]:
        """A person's stop. The result is a phrase that says what came of it."""
        return self._order(lambda: requests.ask(self._named(name).mailbox, reason))

    def cancel(self, name: str) -> Future[str]:
        return self._order(lambda: requests.cancel(self._named(name).mailbox))

    def _order(self, work: Callable[[], _T]) -> Future[_T]:
        """The future holds an EsmonError if the order could not be carried out."""
        outcome: Future[_T] = Future()

        def carry_out() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(work())
                except EsmonError as error:
                    outcome.set_exception(error)

        self._orders.put(carry_out)
        self._wake.set()
        return outcome

    def _named(self, name: str) -> Watched:
        if name not in self._watched:
            raise EsmonError(f"{name}: the run is gone")
        return self._watched[name]

    def _rule_of(self, watched: Watched, rule: Rule | None = None) -> Rule:
        return rule_for(watched.run.name, rule or self.rule, self._overrides)

    def step(self, only: Collection[str] | None = None) -> Snapshot:
        """Look once, at everything or `only` at some paths, and act. With no change, the same snapshot."""
        while not self._orders.empty():
            self._orders.get()()
        # Mail first: a job's card appears before its log grows, and its receipt after.
        mailed = self._watched.values() if only is None else {self._by_control_file.get(p) for p in only}
        touched = {watched for watched in mailed if watched}
        for watched in touched:
            watched.check_mail(time.monotonic())
        touched |= self._read_logs(only)

        now = time.monotonic()
        for watched in touched.intersection(self._watched.values()):
            watched.look(self._rule_of(watched), self.armed, now)
            if self.armed and self._loaded and self._orders.empty() and watched.request_due():
                self._stop(watched)
            else:
                self._failures.pop(watched.run.path, None)
        return self._published()

    def _read_logs(self, only: Collection[str] | None) -> set[Watched]:
        library = self._library
        changed = library.refresh(only, _LOAD_SECONDS if not self._loaded else None)
        now = time.monotonic()
        if self._watched.keys() != library.runs.keys() or any(
            self._watched[name].run.path != library.runs[name].path for name in changed
        ):
            self._enrol(now)
        for name in changed:
            self._watched[name].see_log(library.runs[name], now, is_news=self._loaded)
        if not self._loaded and not library.loading:
            self._loaded = True
            # Before a first evaluation, a metric that is missing may be yet to come.
            if any(role_of(name).split == "val" for run in library.runs.values() for name in run.series):
                check_metric(self.rule, library.runs.values())
        return {self._watched[name] for name in changed}

    def _enrol(self, now: float) -> None:
        """A run that is gone for a moment, as its log is rewritten, keeps what is known of it."""
        runs = self._library.runs
        kept = {
            name: w for name, w in self._watched.items() if name in runs and runs[name].path == w.run.path
        }
        for name, watched in self._watched.items():
            if name not in kept:
                watched.see_log(Run(name, watched.run.path, {}, 0), now)
                self._gone[watched.run.path] = watched
        self._gone = {path: watched for path, watched in self._gone.items() if path.exists()}
        self._watched = {
            name: kept.get(name) or self._gone.pop(run.path, None) or Watched(run, now)
            for name, run in runs.items()
        }
        self._by_control_file = {
            os.fspath(path): w for w in self._watched.values() for path in w.mailbox.paths
        }

    def _stop(self, watched: Watched) -> None:
        # Judging took time, and a stop cannot be taken back: look at this run's files once more.
        watched.check_mail(time.monotonic())
        for other in self._read_logs(self._library.files_of(watched.run.name)) | {watched}:
            other.look(self._rule_of(other), self.armed, time.monotonic())
        if not (request := watched.request_due()):
            return
        mailbox = watched.mailbox
        try:
            posted = mailbox.post(request, rule=str(self.rule))
            watched.check_mail(time.monotonic())
            if posted and watched.mail.receipt:  # it ended by itself in the same instant
                mailbox.remove_request()
            self._failures.pop(watched.run.path, None)
        except OSError as error:
            message = f"the stop could not be requested, and will be tried again: {error.strerror}"
            self._failures[watched.run.path] = Problem(mailbox.stop_path, message)
        watched.look(self._rule_of(watched), self.armed, time.monotonic())

    def _published(self) -> Snapshot:
        runs = tuple(watched.snapshot for watched in self._watched.values() if watched.snapshot)
        mail_problems = (Problem(*problem) for run in runs for problem in run.mail.problems)
        problems = (*self._failures.values(), *self._library.problems, *mail_problems)
        new = Snapshot(runs, problems, self.armed, self._library.loading)
        if not self._snapshot or vars(new) != vars(self._snapshot):
            self._snapshot = new
        return self._snapshot

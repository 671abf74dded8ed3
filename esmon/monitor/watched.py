"""One run under watch: whether it is alive, and whether it may be stopped now."""

from copy import copy
from dataclasses import replace

import numpy as np

from esmon.control.mailbox import Mail, Mailbox
from esmon.control.messages import Request
from esmon.judge import judge
from esmon.judge.verdict import Declared, Metric, Verdict
from esmon.logs.follow import signature
from esmon.monitor.snapshot import RunSnapshot, State
from esmon.monitor.state import declared_by, describe
from esmon.series import Run, Series
from esmon.settings import Rule

QUIET_SECONDS = 90  # NFS may hide a write for a minute
QUIET_PACES = 5
# A log that has shrunk may be half-way through a rewrite, at a point from which the run has since recovered.
SETTLE_SECONDS = 2


class Watched:
    """Times are the monitor's own monotonic seconds: no other host's clock is ever compared with them."""

    def __init__(self, run: Run, now: float) -> None:
        self.run = run
        self.mailbox = Mailbox(run.path)
        self.mail = Mail()
        self.exempt = False
        self.snapshot: RunSnapshot | None = None
        self._mail_seen: object = None
        self._advanced: float | None = None
        self._last_look, self._longest_gap = now, 0.0
        self._most_progress = run.progress
        self._shrunk: float | None = None
        self._pinned: Metric | None = None
        self._judged: tuple[object, ...] = ()
        self._shown: tuple[object, ...] = ()
        self._verdict = Verdict()
        self._before_start: Run = run  # the log as it stood when the job's present start was first seen
        self.check_mail(now)

    def see_log(self, run: Run, now: float, is_news: bool = True) -> None:
        """`is_news` is false while files that were there all along are still being read."""
        if not is_news:
            self._before_start = run
        elif run.progress > self.run.progress:
            self._advance(now)
        if run.progress >= self._most_progress:
            self._most_progress, self._shrunk = run.progress, None
        elif run.progress < self.run.progress:
            self._shrunk = now
        self.run = run

    def check_mail(self, now: float) -> None:
        seen = [signature(path) for path in self.mailbox.paths]
        if seen == self._mail_seen:
            return
        is_first_look, self._mail_seen = self._mail_seen is None, seen
        old, mail = self.mail.card, self.mailbox.read() if any(seen) else Mail()
        if not is_first_look and (card := mail.card):
            if not old or (card.attempt, card.started) != (old.attempt, old.started):
                self._before_start, self._pinned = self.run, None
            if old and card.heartbeat != old.heartbeat:
                self._advance(now)
        self.mail = mail

    def is_alive(self, now: float) -> bool:
        if self._advanced is None or self.mail.receipt:
            return False
        return now - self._advanced < max(QUIET_SECONDS, QUIET_PACES * max(self._longest_gap, self._pace()))

    def look(self, rule: Rule, armed: bool, now: float) -> RunSnapshot:
        """The run's snapshot: the same object as last time if nothing has changed but the heartbeat."""
        declared = self._declared()
        if self._judged != (self.run, rule, declared):
            self._judged, self._verdict = (self.run, rule, declared), self._judge(rule, declared)
        verdict, alive = self._verdict, self.is_alive(now)
        if (
            armed
            and not self._pinned
            and (series := self._evaluations())
            and len(np.unique(series.values)) > 1
        ):
            self._pinned = verdict.metric
        state, why = describe(verdict, self.mail, alive, self._doubt(now))
        shown = (self._judged, self.exempt, alive, state, why, _pulseless(self.mail))
        if not self.snapshot or shown != self._shown:
            self._shown = shown
            self.snapshot = RunSnapshot(self.run, rule, verdict, self.mail, alive, state, why, self.exempt)
        return self.snapshot

    def preview(self, rule: Rule, now: float) -> RunSnapshot:
        """What `look` would give under another rule."""
        return copy(self).look(rule, False, now)

    def request_due(self) -> Request | None:
        """The automatic request to make, as of the last `look`."""
        due = self._verdict.due
        if self.exempt or not due or not self.snapshot or self.snapshot.state is not State.STOP_NOW:
            return None
        return request_for(self._verdict, self.mail, due.reason, automatic=True)

    def _advance(self, now: float) -> None:
        self._longest_gap = max(self._longest_gap, now - self._last_look)
        self._advanced = self._last_look = now

    def _pace(self) -> float:
        """Seconds between the last evaluations, by the log's own clock."""
        series = self._evaluations()
        gaps = np.diff(series.times[-6:]) if series else ()
        return float(np.nan_to_num(np.sort(gaps)[len(gaps) // 2])) if len(gaps) else 0.0

    def _evaluations(self) -> Series | None:
        metric = self._verdict.metric
        return self.run.series[metric.name].current if metric and metric.name in self.run.series else None

    def _declared(self) -> Declared:
        """A request that was taken back, or honoured by a job with no card, buys full patience again."""
        declared = declared_by(self.mail)
        asked = [
            e.step for e in self.mail.journal if e.event == "requested" and e.attempt == self.mail.attempt
        ]
        if self.mail.stage or self.mail.receipt or not asked or (step := asked[-1]) is None:
            return declared
        if not self.mail.card and any(restart <= step for restart in self.run.restarts):
            return declared
        return replace(declared, patience_from=max(step, declared.patience_from or step))

    def _judge(self, rule: Rule, declared: Declared) -> Verdict:
        if self._pinned and not rule.metric:
            verdict = judge(
                self.run, replace(rule, metric=self._pinned.name, mode=self._pinned.mode), declared
            )
            if verdict.metric and verdict.evaluations:
                return replace(verdict, metric=replace(verdict.metric, why=self._pinned.why))
        self._pinned = None  # a new run has taken the folder
        return judge(self.run, rule, declared)

    def _doubt(self, now: float) -> str | None:
        """Why a rule that holds must not be acted on yet."""
        series, card, due = self._evaluations(), self.mail.card, self._verdict.due
        if not due:
            return None
        if self._shrunk is not None and now - self._shrunk < SETTLE_SECONDS:
            return "the log is being rewritten"
        if due.step == (declared_by(self.mail).planned_steps or self.run.planned_steps):
            return "the job is ending anyway"
        if not series or series.doubt:
            return series.doubt if series else None
        if not card or (card.started is not None and series.times[-1] >= card.started):
            return None
        earlier = self._before_start.series
        if series.name in earlier and len(earlier[series.name]) == len(self.run.series[series.name]):
            return "no evaluation since the job last started"
        return None


def request_for(verdict: Verdict, mail: Mail, reason: str, automatic: bool) -> Request:
    standing = verdict.standing
    best = standing.best if standing else None
    return Request(
        attempt=mail.attempt,
        automatic=automatic,
        reason=reason,
        metric=verdict.metric.name if verdict.metric else None,
        best_step=best.step if best else None,
        best_value=best.value if best else None,
        stop_step=verdict.due.step if verdict.due else standing.latest.step if standing else None,
    )


def _pulseless(mail: Mail) -> Mail:
    return replace(mail, card=replace(mail.card, heartbeat=0)) if mail.card else mail

"""One run under watch: its verdict, and what may be asked of its job now."""

import time
from copy import copy
from dataclasses import replace

import numpy as np

from esmon.control.cuts import next_scale
from esmon.control.mailbox import Mail
from esmon.control.messages import Cut, Request
from esmon.judge import judge
from esmon.judge.findings import in_order, stalled
from esmon.judge.verdict import Declared, Finding, Metric, Verdict
from esmon.monitor.history import is_resumed_blindly, last_firing
from esmon.monitor.occupant import Occupant, pulseless
from esmon.monitor.respite import Respite
from esmon.monitor.snapshot import RunSnapshot, State
from esmon.monitor.state import declared_by, describe, finding_of
from esmon.series import Run, Series
from esmon.settings import Rule

LONG_RUN = 100_000  # points
_JUDGING_SHARE = 0.02  # of the time, at most, for judging a long run again between two evaluations


class Watched:
    def __init__(self, run: Run, now: float) -> None:
        self.job = Occupant(run, now)
        self.exempt = False
        self.dozes_until = 0.0  # it has shown no life yet: till then, only a change to its files matters
        self.snapshot: RunSnapshot | None = None
        self._respite = Respite()
        self._pinned: Metric | None = None
        self._pinned_under: object = None
        self._verdict = Verdict()
        self._judged_run: Run | None = None
        self._judged_under: object = None
        self._next_judging = 0.0
        self._has_ended = False
        self._stalled: Finding | None = None
        self._shown: tuple[object, ...] = ()

    @property
    def is_at_rest(self) -> bool:
        """Whether only a change to its files could change its snapshot."""
        return self._has_ended and self._judged_run is self.job.run

    def look(self, rule: Rule, armed: bool, now: float, exact: bool = False) -> RunSnapshot:
        """The run's snapshot: the same object as last time if nothing has changed but the heartbeat.

        Unless `exact`, a long run's findings may lag its training series a little.
        """
        job = self.job
        mail, pace = self._mail(now), self._pace()
        alive = not mail.receipt and job.pulse.is_alive(pace, now)
        self._has_ended = bool(mail.receipt) or not (alive or job.may_yet_show_life(now))
        self.dozes_until = 0.0 if alive or job.pulse.is_awaited else job.benefit_of_doubt_until
        fired = last_firing(mail, job.own_journal)
        self._respite.see(job.run, mail, alive, fired is not None or is_resumed_blindly(mail))
        self._judge(rule, self._declared(mail, fired), now, exact)
        if armed and not self._pinned and (series := self._evaluations()):
            self._pinned = self._verdict.metric if np.any(series.values != series.values[0]) else None
        silence = job.pulse.silence(pace, now) if alive else None
        stall = stalled(*silence, self._last_step()) if silence else None
        self._stalled = stall and (self._stalled or stall)  # as first told: its message counts the minutes
        doubt = self._doubt(rule, mail, now) if alive and self._verdict.due else None
        dead = job.pulse.is_dead
        judged = (self._judged_run, self._judged_under, self._stalled)
        shown = (job.run, judged, pulseless(mail), self.exempt, alive, dead, doubt)
        if not self.snapshot or shown != self._shown:
            verdict = self._verdict
            if self._stalled:
                verdict = replace(verdict, findings=in_order([self._stalled, *verdict.findings]))
            state, why = describe(verdict, mail, alive, doubt, dead)
            self._shown = shown
            self.snapshot = RunSnapshot(job.run, rule, verdict, mail, alive, state, why, self.exempt)
        return self.snapshot

    def twin(self) -> "Watched":
        """A copy to look at under another rule, on any thread, with no effect on this one."""
        twin = copy(self)
        twin.job, twin._respite = copy(self.job), copy(self._respite)
        return twin

    def due(self) -> Request | Cut | None:
        """What the rule asks of the job, as of the last `look`."""
        shown = self.snapshot
        if self.exempt or not shown or shown.state is not State.STOP_NOW or not (due := shown.verdict.due):
            return None
        verdict, attempt = shown.verdict, shown.mail.attempt
        if (scale := self._next_scale(shown.rule, shown.mail)) is not None:
            return Cut(attempt, scale, due.step)
        standing = verdict.standing
        best = standing.best if standing else None
        return Request(
            attempt=attempt,
            automatic=True,
            reason=due.reason,
            metric=verdict.metric.name if verdict.metric else None,
            best_step=best.step if best else None,
            best_value=best.value if best else None,
            stop_step=due.step,
            target=standing.target if standing else None,
        )

    def _mail(self, now: float) -> Mail:
        """With no card, only the log can tell that a request was the rule's verdict on an earlier run."""
        job, mail = self.job, self.job.mail
        if mail.card or not mail.journal:
            return mail
        asked, reached = last_firing(mail, job.own_journal), self._last_step()
        if asked is not None and reached is not None and reached < asked and not job.is_rewritten(now):
            job.forget_journal()
        was_earlier = (
            last_firing(mail, job.own_journal) is None and last_firing(mail, mail.journal) is not None
        )
        is_stale = was_earlier and mail.request and mail.request.automatic
        return replace(mail, request=None) if is_stale else mail

    def _declared(self, mail: Mail, fired: int | None) -> Declared:
        """`fired`: the step at which the rule last asked this job to stop."""
        declared = declared_by(mail, self._has_ended)
        written = self.job.written
        if (left := written.card) and not mail.card and not written.receipt:
            # Its writer may only have lost the use of its card, so what tells against a stop still counts.
            declared = replace(declared, patience_from=left.patience_from, cuts=left.cuts)
            if left.metric in self.job.run.series:
                declared = replace(declared, metric=left.metric, mode=left.mode)
        if mail.stage or mail.receipt:
            return declared
        metric = self._verdict.metric
        steps = (declared.patience_from, fired, self._respite.last_step(metric.name) if metric else None)
        return replace(declared, patience_from=max((s for s in steps if s is not None), default=None))

    def _judge(self, rule: Rule, declared: Declared, now: float, exact: bool) -> None:
        run, earlier = self.job.run, self._judged_run
        if earlier and self._judged_under == (rule, declared):
            may_wait = not exact and run.points > LONG_RUN and now < self._next_judging
            if earlier is run or (may_wait and self._same_evaluations(earlier, run)):
                return
        began = time.thread_time()
        choice = (rule.mode, rule.test_is_validation, declared.metric, declared.mode, self.job.starts)
        if rule.metric or choice != self._pinned_under:
            self._pinned, self._pinned_under = None, choice
        self._verdict = self._by_pinned_metric(rule, declared) or judge(run, rule, declared)
        self._judged_run, self._judged_under = run, (rule, declared)
        self._next_judging = now + (time.thread_time() - began) / _JUDGING_SHARE

    def _by_pinned_metric(self, rule: Rule, declared: Declared) -> Verdict | None:
        if pinned := self._pinned:
            verdict = judge(self.job.run, replace(rule, metric=pinned.name, mode=pinned.mode), declared)
            if verdict.metric and verdict.evaluations:
                return replace(verdict, metric=replace(verdict.metric, why=pinned.why))
            if self.job.is_rewritten(time.monotonic()):
                return verdict
        self._pinned = None  # a new run has taken the folder
        return None

    def _same_evaluations(self, earlier: Run, run: Run) -> bool:
        name = self._verdict.metric.name if self._verdict.metric else None
        if name is None or name not in earlier.series or name not in run.series:
            return name is None
        return earlier.restarts == run.restarts and len(earlier.series[name]) == len(run.series[name])

    def _doubt(self, rule: Rule, mail: Mail, now: float) -> str | None:
        """Why a rule that holds must not be acted on yet."""
        verdict, run, series = self._verdict, self.job.run, self._evidence(rule)
        if self.job.is_rewritten(now):
            return "the log is being rewritten"
        if verdict.due and verdict.due.step == (declared_by(mail).planned_steps or run.planned_steps):
            return "the job is ending anyway"
        if series and series.doubt:
            return series.doubt
        if not series or not self.job.has_logged(series):
            return "no evaluation since the job last started"
        if finding_of(verdict, "diverged"):
            return None
        if rule.on_plateau == "cut-lr" and mail.lr_scale < mail.applied_scale:
            return f"waiting for the job to take up the rate cut to ×{mail.lr_scale:g}"
        return None

    def _next_scale(self, rule: Rule, mail: Mail) -> float | None:
        return None if finding_of(self._verdict, "diverged") else next_scale(rule, mail.applied_scale)

    def _evidence(self, rule: Rule) -> Series | None:
        """The series on which the stop that is due rests."""
        verdict = self._verdict
        if rule.is_auto and finding_of(verdict, "diverged"):
            return self._current(verdict.training_loss) or self._current(verdict.validation_loss)
        return self._evaluations()

    def _pace(self) -> float:
        """Seconds between the last evaluations, by the log's own clock."""
        series = self._evaluations()
        gaps = np.diff(series.times[-6:]) if series else ()
        return float(np.nan_to_num(np.sort(gaps)[len(gaps) // 2])) if len(gaps) else 0.0

    def _last_step(self) -> int | None:
        known = filter(None, (self._evaluations(), self._current(self._verdict.training_loss)))
        return max((int(series.steps[-1]) for series in known), default=None)

    def _evaluations(self) -> Series | None:
        return self._current(self._verdict.metric.name if self._verdict.metric else None)

    def _current(self, name: str | None) -> Series | None:
        series = self.job.run.series
        return series[name].current if name and name in series else None

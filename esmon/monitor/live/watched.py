"""One run under watch: its state, and what may be asked of its job now."""

from copy import copy
from dataclasses import replace

from esmon.control.cuts import next_scale
from esmon.control.mailbox import Mail
from esmon.control.messages import Cut, Request
from esmon.judge.findings import in_order, stalled
from esmon.judge.verdict import Declared, Finding
from esmon.monitor.declared import declared_by
from esmon.monitor.history import is_resumed_blindly, last_firing
from esmon.monitor.live.judging import Judging
from esmon.monitor.live.occupant import Occupant
from esmon.monitor.live.respite import Respite
from esmon.monitor.snapshot import RunSnapshot, State
from esmon.monitor.state import describe, finding_of
from esmon.series import NOT_SINCE_START, Run, Series
from esmon.settings import Rule


class Watched:
    def __init__(self, run: Run, now: float) -> None:
        self.job = Occupant(run, now)
        self.exempt = False
        self.dozes_until = 0.0  # it has shown no life yet: till then, only a change to its files matters
        self.snapshot: RunSnapshot | None = None
        self._judging, self._respite = Judging(), Respite()
        self._has_ended = False
        self._stalled: Finding | None = None
        self._shown: tuple[object, ...] = ()  # all that the snapshot was made from

    @property
    def is_at_rest(self) -> bool:
        """Whether only a change to its files could change its snapshot."""
        return self._has_ended and self._judging.run is self.job.run

    def look(self, rule: Rule, armed: bool, now: float, exact: bool = False) -> RunSnapshot:
        """The run's snapshot: the same object as last time if nothing has changed but the heartbeat."""
        job, judging = self.job, self._judging
        mail, pace = self._mail(now), judging.pace(job.run)
        alive = not mail.receipt and job.pulse.is_alive(pace, now)
        self._has_ended = bool(mail.receipt) or not (alive or job.may_yet_show_life(now))
        self.dozes_until = 0.0 if alive or job.pulse.is_awaited else job.benefit_of_doubt_until

        fired = last_firing(mail, job.own_journal)
        self._respite.see(job.run, mail, alive, fired is not None or is_resumed_blindly(mail))
        judging.update(job, rule, self._declared(mail, fired), now, exact)
        if armed:
            judging.pin_metric(job.run)

        silence = job.pulse.silence(pace, now) if alive else None
        stall = stalled(*silence, judging.last_step(job.run)) if silence else None
        self._stalled = stall and (self._stalled or stall)  # as first told: its message counts the minutes
        doubt = self._doubt(rule, mail, now) if alive else None
        return self._snapshot_of(rule, mail, alive, doubt)

    def twin(self) -> Watched:
        """A copy to look at under another rule, on any thread, with no effect on this one."""
        twin = copy(self)
        twin.job, twin._judging, twin._respite = copy(self.job), copy(self._judging), copy(self._respite)
        return twin

    def due(self) -> Request | Cut | None:
        """What the rule asks of the job, as of the last `look`."""
        shown = self.snapshot
        if self.exempt or not shown or shown.state is not State.STOP_NOW or not (due := shown.verdict.due):
            return None
        verdict, mail = shown.verdict, shown.mail
        scale = None if finding_of(verdict, "diverged") else next_scale(shown.rule, mail.applied_scale)
        if scale is not None:
            return Cut(mail.attempt, scale, due.step)
        return Request(
            attempt=mail.attempt,
            automatic=True,
            reason=due.reason,
            metric=verdict.metric.name if verdict.metric else None,
            best_step=shown.best.step if shown.best else None,
            best_value=shown.best.value if shown.best else None,
            stop_step=due.step,
            target=verdict.standing.target if verdict.standing else None,
        )

    def _snapshot_of(self, rule: Rule, mail: Mail, alive: bool, doubt: str | None) -> RunSnapshot:
        run, dead, judging = self.job.run, self.job.pulse.is_dead, self._judging
        pulseless = replace(mail, card=replace(mail.card, heartbeat=0)) if mail.card else mail
        shown = (run, judging.run, judging.terms, self._stalled, pulseless, self.exempt, alive, dead, doubt)
        if not self.snapshot or shown != self._shown:
            verdict = judging.verdict
            if self._stalled:
                verdict = verdict._replace(findings=in_order([self._stalled, *verdict.findings]))
            state, why = describe(verdict, mail, alive, doubt, dead)
            self._shown = shown
            self.snapshot = RunSnapshot(run, rule, verdict, mail, alive, state, why, self.exempt)
        return self.snapshot

    def _mail(self, now: float) -> Mail:
        """With no card, only the log can tell that a request was the rule's verdict on an earlier run."""
        job, mail = self.job, self.job.mail
        if mail.card or not mail.journal:
            return mail
        asked, reached = last_firing(mail, job.own_journal), self._judging.last_step(job.run)
        if asked is not None and reached is not None and reached < asked and not job.is_rewritten(now):
            job.forget_journal()
        is_own = last_firing(mail, job.own_journal) is not None
        was_earlier = not is_own and last_firing(mail, mail.journal) is not None
        is_stale = was_earlier and mail.request and mail.request.automatic
        return replace(mail, request=None) if is_stale else mail

    def _declared(self, mail: Mail, fired: int | None) -> Declared:
        """`fired`: the step at which the rule last asked this job to stop."""
        run, written = self.job.run, self.job.written
        declared = declared_by(mail, self._has_ended, run.restores_itself)
        if (left := written.card) and not mail.card and not written.receipt:
            # Its writer may only have lost the use of its card, so what tells against a stop still counts.
            declared = declared._replace(patience_from=left.patience_from, cuts=left.cuts)
            if left.metric in run.series:
                declared = declared._replace(metric=left.metric, mode=left.mode)
        if mail.stage or mail.receipt:
            return declared
        metric = self._judging.verdict.metric
        steps = (declared.patience_from, fired, self._respite.last_step(metric.name) if metric else None)
        return declared._replace(patience_from=max((s for s in steps if s is not None), default=None))

    def _doubt(self, rule: Rule, mail: Mail, now: float) -> str | None:
        """Why a rule that holds must not be acted on yet."""
        job, verdict = self.job, self._judging.verdict
        if not verdict.due:
            return None
        if job.is_rewritten(now):
            return "the log is being rewritten"
        if verdict.due.step == (declared_by(mail).planned_steps or job.run.planned_steps):
            return "the job is ending anyway"
        series = self._evidence(rule)
        if series and series.doubt:
            return series.doubt
        if not series or not job.has_logged(series):
            return NOT_SINCE_START
        is_cutting = rule.on_plateau == "cut-lr" and not finding_of(verdict, "diverged")
        if is_cutting and mail.lr_scale < mail.applied_scale:
            return f"waiting for the job to take up the rate cut to ×{mail.lr_scale:g}"
        return None

    def _evidence(self, rule: Rule) -> Series | None:
        """The series on which the stop that is due rests."""
        run, verdict = self.job.run, self._judging.verdict
        if rule.is_auto and finding_of(verdict, "diverged"):
            return run.current(verdict.training_loss) or run.current(verdict.validation_loss)
        return self._judging.evaluations(run)

"""One run in a replay."""

from dataclasses import replace
from typing import Literal

import numpy as np

from esmon.control.mailbox import Mail, Mailbox
from esmon.errors import EsmonError
from esmon.judge import judge
from esmon.monitor.declared import declared_by
from esmon.monitor.replay.past import Past
from esmon.monitor.snapshot import RunSnapshot
from esmon.monitor.state import NO_SIGN, describe
from esmon.series import Floats, Run
from esmon.settings import Rule


class Reel:
    """Positions are seconds of the replay."""

    def __init__(self, run: Run, rule: Rule) -> None:
        self.mail = Mailbox(run.path).read()
        verdict = judge(run, rule, declared_by(self.mail))
        self.past, self._metric = Past(run, verdict), verdict.metric
        self.stretch = 1.0  # seconds of the replay for each of the run's own units
        self._shown: tuple[object, RunSnapshot] | None = None

    def at(self, position: float, rule: Rule) -> RunSnapshot:
        own = position / self.stretch * (1 + 1e-14)  # so that a jump to a point lands on it
        has_ended = own > self.past.length * (1 + 1e-12)
        key = rule, has_ended, self.past.counts(own)
        if not self._shown or self._shown[0] != key:
            run = self.past.at(own)
            mail = self.mail if has_ended else self._mail_during(run)
            verdict = judge(run, rule, declared_by(mail, has_ended, run.restores_itself))
            judged = run.series.get(verdict.metric.name) if verdict.metric else None
            doubt = judged.doubt if judged and verdict.due else None
            state, why = describe(verdict, mail, not has_ended, doubt)
            why = "the log has ended" if why == NO_SIGN else why
            self._shown = key, RunSnapshot(run, rule, verdict, mail, not has_ended, state, why)
        return self._shown[1]

    def evaluations(self, rule: Rule) -> Floats:
        """Their positions or, with nothing to judge, those of the longest series' points."""
        metric, times = self.at(np.inf, rule).verdict.metric, self.past.times
        return self._positions(metric.name if metric else max(times, key=lambda name: len(times[name])))

    def position_of(self, landmark: Literal["best", "stop"], rule: Rule) -> float:
        """Of the evaluation that an audit calls the best, or at which the rule first fires."""
        run, verdict = self.past.run, self.at(np.inf, rule).verdict
        point = verdict.best if landmark == "best" else verdict.stop
        series = run.series.get(verdict.metric.name if verdict.metric else verdict.training_loss or "")
        if not point or not series:
            raise EsmonError(f"{run.name}: {'no best' if landmark == 'best' else 'the rule never fires'}")
        reached = series.steps >= point.step
        if series.superseded is not None:
            reached &= ~series.superseded
        return float(np.min(self._positions(series.name)[reached], initial=np.inf))

    def _positions(self, name: str) -> Floats:
        return self.past.settled(name) * self.stretch

    def _mail_during(self, run: Run) -> Mail:
        """What the job had said by then. Requests are left out: the point is what this rule would do."""
        card, metric = self.mail.card, self._metric
        if not card:
            return Mail()
        judged = run.series.get(metric.name) if metric else None
        step = int(judged.steps[-1]) if judged else -1
        resumed = card.patience_from if card.patience_from is not None and card.patience_from < step else None
        cuts = tuple(cut for cut in card.cuts if cut[0] < step)
        return Mail(replace(card, stopping=False, patience_from=resumed, cuts=cuts))

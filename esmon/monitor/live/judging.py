"""The verdict on one run under watch, made again only when it could differ."""

import time
from dataclasses import replace

import numpy as np

from esmon.judge import judge
from esmon.judge.verdict import Declared, Metric, Verdict
from esmon.monitor.live.occupant import Occupant
from esmon.series import Run, Series
from esmon.settings import Rule

LONG_RUN = 100_000  # points
_JUDGING_SHARE = 0.02  # of the time, at most, for judging a long run again between two evaluations


class Judging:
    def __init__(self) -> None:
        self.verdict = Verdict()
        self.run: Run | None = None  # as it stood when it was judged
        self.terms: tuple[Rule, Declared] | None = None
        self._next_time = 0.0
        self._pinned: Metric | None = None
        self._pinned_under: object = None

    def update(self, job: Occupant, rule: Rule, declared: Declared, now: float, exact: bool) -> None:
        """Unless `exact`, a long run's findings may lag its training series a little."""
        run = job.run
        if self.run and self.terms == (rule, declared):
            may_wait = not exact and run.points > LONG_RUN and now < self._next_time
            if self.run is run or (may_wait and self._same_evaluations(self.run, run)):
                return
        began = time.thread_time()
        choice = (rule.mode, rule.test_is_validation, declared.metric, declared.mode, job.starts)
        if rule.metric or choice != self._pinned_under:
            self._pinned, self._pinned_under = None, choice
        self.verdict = self._by_pinned_metric(job, rule, declared, now) or judge(run, rule, declared)
        self.run, self.terms = run, (rule, declared)
        self._next_time = now + (time.thread_time() - began) / _JUDGING_SHARE

    def pin_metric(self, run: Run) -> None:
        """Keep to the present metric from here on, once it has shown that it is no constant."""
        if (
            not self._pinned
            and (series := self.evaluations(run))
            and np.any(series.values != series.values[0])
        ):
            self._pinned = self.verdict.metric

    def evaluations(self, run: Run) -> Series | None:
        return run.current(self.verdict.metric.name if self.verdict.metric else None)

    def pace(self, run: Run) -> float:
        """Seconds between the last evaluations, by the log's own clock."""
        series = self.evaluations(run)
        gaps = np.diff(series.times[-6:]) if series else ()
        return float(np.nan_to_num(np.sort(gaps)[len(gaps) // 2])) if len(gaps) else 0.0

    def last_step(self, run: Run) -> int | None:
        known = filter(None, (self.evaluations(run), run.current(self.verdict.training_loss)))
        return max((int(series.steps[-1]) for series in known), default=None)

    def _by_pinned_metric(self, job: Occupant, rule: Rule, declared: Declared, now: float) -> Verdict | None:
        if pinned := self._pinned:
            verdict = judge(job.run, replace(rule, metric=pinned.name, mode=pinned.mode), declared)
            if verdict.metric and verdict.evaluations:
                return verdict._replace(metric=verdict.metric._replace(why=pinned.why))
            if job.is_rewritten(now):
                return verdict
        self._pinned = None  # a new run has taken the folder
        return None

    def _same_evaluations(self, earlier: Run, run: Run) -> bool:
        if not (metric := self.verdict.metric):
            return True
        old, new = (len(each.series.get(metric.name, ())) for each in (earlier, run))
        return 0 < old == new and earlier.restarts == run.restarts

"""Rank 0's share of the keeper's work: all that touches the run's folder."""

import math
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from esmon.control import signals
from esmon.control.cuts import next_scale
from esmon.control.files import Folder, is_absent
from esmon.control.job import Job
from esmon.control.messages import Request
from esmon.errors import EsmonError
from esmon.judge.verdict import Declared
from esmon.keeper.best import Best, Weights, as_logged, direction_of
from esmon.keeper.claim import refuse_if_alive, writing_to
from esmon.keeper.referee import Referee, pick_metric
from esmon.keeper.scribe import Scribe
from esmon.settings import Mode, Rule


class Desk:
    """`Keeper` explains the arguments."""

    def __init__(
        self,
        logdir: Path,
        weights: Weights,
        metric: str | None,
        mode: Mode | None,
        rule: Rule | None,
        planned_steps: int | None,
        resume: bool,
        step: int | None,
    ) -> None:
        self._logdir, self._weights = logdir, weights
        self._metric, self._mode = metric, direction_of(metric, mode) if metric else mode
        self.best: Best | None = None
        self.snapshot: Any = None
        self._pinned: Any = None
        refuse_if_alive(logdir)
        if resume:
            self._adopt_best()
        with writing_to(logdir):
            logdir.mkdir(parents=True, exist_ok=True)
            if not resume:
                with suppress(FileNotFoundError):
                    Folder(logdir).rename(weights.filename, f"{weights.filename}.old")
            self.scribe = Scribe(logdir, weights.filename, first_step=0 if step is None else step + 1)
        self.job = Job(
            logdir, resume, step=step or 0, metric=self._metric, mode=self._mode, planned_steps=planned_steps
        )
        if self.best:
            self.job.improved(self.best.step, self.best.value)
        # The rule judges what the card declares.
        rule = rule and replace(rule, metric=None, mode=None)
        self._referee = rule and Referee(logdir, rule, resume=step is not None)

    def log(self, step: int, values: Mapping[str, float]) -> None:
        logged = {name: as_logged(value) for name, value in values.items()}
        self.job.step = step
        self.scribe.log(step, logged)
        if self._referee:
            self._referee.add(step, logged)

    def prefer(self, metric: str, mode: Mode) -> tuple[str, Mode]:
        """Return the metric in force, which is `metric` only if there was none."""
        if not self._metric or not self._mode:
            self._metric, self._mode = metric, self._mode or mode
            self.job.declare(self._metric, self._mode)
        return self._metric, self._mode

    def evaluated(self, step: int, values: Mapping[str, float]) -> Best | None:
        """Return the best so far."""
        metric, mode = self._metric, self._mode
        if not metric or not mode:
            metric, mode = self.prefer(*pick_metric(self._logdir, values, mode))
        value = self.value_in(values)
        if not (is_best := self.offer(Best(metric, mode, step, value))):
            self.scribe.retry()
        self._pinned = None
        self.log(step, values)
        if self._referee and not self.job.request:
            self._apply(self._referee, value, is_best)
        return self.best

    def pin(self) -> None:
        self._pinned = self._weights.copy()

    def offer(self, best: Best) -> bool:
        """Keep the weights that the model holds now, if `best` beats the best so far."""
        if not (self.best.is_beaten_by(best.value) if self.best else math.isfinite(best.value)):
            return False
        snapshot = self._weights.copy() if self._pinned is None else self._pinned
        self.best, self.snapshot = best, snapshot
        self.job.improved(best.step, best.value)
        self.scribe.save(self._weights.filename, lambda file: self._weights.write(file, snapshot, best))
        return True

    def value_in(self, values: Mapping[str, float]) -> float:
        if not self._metric or self._metric not in values:
            raise EsmonError(f"the evaluation has no {self._metric!r}, only {', '.join(values)}")
        return as_logged(values[self._metric])

    def checkpoint(self) -> str | None:
        """Wait for the disk. The receipt must never name a file that holds older weights than the best."""
        name = self._weights.filename
        return name if name not in self.scribe.wait() and self.best else None

    def close(self, error: BaseException | None) -> None:
        signals.hold()
        try:
            with closing(self.scribe):
                self.job.saved(self.checkpoint())
        except BaseException as failure:
            error = error or failure
            raise
        finally:
            self.job.close(error)

    def _adopt_best(self) -> None:
        path = self._logdir / self._weights.filename
        if is_absent(path):
            return
        self.snapshot, best = self._weights.read(path)
        if self._metric not in (None, best.metric) or self._mode not in (None, best.mode):
            raise EsmonError(
                f"{path} is the best by {best.metric} ({best.mode}), "
                f"so the run cannot resume judged by {self._metric or best.metric} ({self._mode})"
            )
        self.best, self._metric, self._mode = best, best.metric, best.mode

    def _apply(self, referee: Referee, value: float, is_best: bool) -> None:
        card, rule = self.job.card, referee.rule
        declared = Declared(card.metric, card.mode, card.planned_steps, card.patience_from, card.cuts)
        verdict = referee.due(declared, value, is_best)
        if not verdict or not (due := verdict.due):
            return
        is_lost = any(finding.code == "diverged" for finding in verdict.findings)  # no rate mends NaN weights
        if not is_lost and (scale := next_scale(rule, self.job.applied_scale)):
            self.job.cut(scale, str(rule), due.reason)
        elif not self.job.shielded:
            self.job.stop(Request(automatic=True, reason=due.reason, stop_step=due.step), str(rule))

"""The curves of one run that a verdict rests on, each worked out once and only if it is needed."""

from functools import cached_property

from esmon.judge.curves import Curve, mean_between
from esmon.judge.roles import Cast
from esmon.judge.schedule import SPENT, Schedule, schedule_of
from esmon.judge.verdict import Declared, Metric
from esmon.series import Floats, Run, Series
from esmon.settings import Mode
from esmon.vocabulary import role_of


class Evidence:
    def __init__(self, run: Run, metric: Metric | None, cast: Cast, declared: Declared) -> None:
        self._run, self._cast, self._metric, self.declared = run, cast, metric, declared
        self.planned_steps = declared.planned_steps or run.planned_steps
        self.training = run.current(cast.training_loss)
        self.judged = self._curve(metric.name, metric.mode) if metric else None
        self.loss = self._companion(cast.validation_loss)
        self._trained: dict[bytes, Floats] = {}

    @cached_property
    def score(self) -> Curve | None:
        return self._companion(self._cast.validation_score)

    @cached_property
    def schedule(self) -> Schedule | None:
        """At the judged metric's evaluations."""
        rate = self.rate
        return schedule_of(rate, self.judged.series, self.declared.cuts) if rate and self.judged else None

    @property
    def is_annealed(self) -> bool:
        """The schedule has run its course, which explains both a last gain and a level end."""
        return bool(self.schedule and self.schedule.share[-1] <= SPENT)

    @property
    def rate(self) -> Series | None:
        return self._run.current(self._cast.learning_rate)

    def trained(self, curve: Curve) -> Floats | None:
        """The training loss at each of the curve's evaluations."""
        key = curve.steps.tobytes()  # a loss and a score are mostly logged together
        if self.training and key not in self._trained:
            self._trained[key] = mean_between(self.training, curve.series)
        return self._trained.get(key)

    def _companion(self, name: str | None) -> Curve | None:
        if self._metric and name == self._metric.name:
            return self.judged
        return self._curve(name, mode) if name and (mode := role_of(name).mode) else None

    def _curve(self, name: str, mode: Mode) -> Curve | None:
        return Curve(series, mode) if (series := self._run.current(name)) else None

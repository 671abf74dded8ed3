"""Where a run's points lie along a chart: at their steps, or at the time the job had been running."""

from dataclasses import dataclass

import numpy as np

from esmon.monitor.snapshot import RunSnapshot
from esmon.series import Floats, Ints, Series
from esmon.tui.facts import seconds_of


@dataclass(frozen=True)
class Axis:
    run: RunSnapshot
    main: Series
    by_time: bool

    @classmethod
    def of(cls, run: RunSnapshot, main: Series, by_time: bool) -> Axis:
        """By step, whatever was asked, where the log has no times."""
        return cls(run, main, by_time and seconds_of(run, main) is not None)

    def points(self, series: Series) -> Ints | Floats | None:
        """None for a series that cannot share this axis."""
        if self.by_time:
            return seconds_of(self.run, series)
        # A batch counter is no step axis for other series to share.
        return None if series.per_batch and series.name != self.main.name else series.steps

    def step(self, step: int) -> float:
        """Where training reached that step, the last time that it did."""
        if not self.by_time:
            return step
        logged = [self.main.current] if step in self.main.current.steps else []
        if training := self.run.run.series.get(self.run.verdict.training_loss or ""):
            logged.append(training.current)
        for series in logged:
            if series and not series.per_batch and (seconds := self.points(series)) is not None:
                return float(seconds[min(int(series.steps.searchsorted(step)), len(series) - 1)])
        main = self.main.current or self.main
        seconds = self.points(main)
        return float(np.interp(step, main.steps, seconds)) if seconds is not None else step

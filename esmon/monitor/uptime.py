"""How long a job had been running at each time in its log, leaving out the spells in which it was down."""

from dataclasses import dataclass

import numpy as np

from esmon.judge.verdict import Verdict
from esmon.series import WALL_CLOCK, Floats, Run, Series

LEAST_DOWNTIME = 30  # seconds; a shorter silence is a checkpoint or a slow disk
USUAL_PAUSES = 4  # a silence this many times the usual pause is downtime
_FAR = 1e9  # seconds before and after a log, where its clock simply runs on


@dataclass(frozen=True, eq=False)
class Uptime:
    clock: str  # of the series whose times it converts
    _times: Floats
    _elapsed: Floats

    def of(self, series: Series) -> Floats | None:
        """Seconds of running at each point, or None if the series is not on this clock."""
        if series.clock != self.clock or not np.isfinite(series.times).all():
            return None
        return np.interp(series.times, self._times, self._elapsed)


def pacemaker(run: Run, verdict: Verdict) -> Series | None:
    """The series that best shows how a run went on: the most often logged of those that it is judged by."""
    names = [verdict.metric.name if verdict.metric else None, verdict.training_loss]
    known = [run.series[name] for name in names if name is not None and name in run.series]
    known = known or [run.series[name] for name in list(run.series)[:1]]
    return max((s for s in known if len(s) and s.clock == known[0].clock), key=len, default=None)


def uptime(run: Run, verdict: Verdict) -> Uptime | None:
    """None where the log has no times."""
    pace = pacemaker(run, verdict)
    if pace is None or not np.isfinite(pace.times).all():
        return None
    if pace.clock != WALL_CLOCK and (np.diff(pace.times) < 0).any():
        return None  # a clock that began again with each start, or that counts each epoch alone
    evaluations = run.series.get(verdict.metric.name) if verdict.metric else None
    evaluated = evaluations.times if evaluations and evaluations.clock == pace.clock else pace.times[:1]
    times = np.maximum.accumulate(pace.times.astype(float))
    began, ended, usual = _downtimes(times, np.diff(pace.steps.astype(float)), np.sort(evaluated))
    knots = np.concatenate(([times[0] - _FAR], np.column_stack((began, ended)).ravel(), [times[-1] + _FAR]))
    lost = np.repeat(np.cumsum([0, *(ended - began - usual).clip(0)]), 2)
    # The first point comes about one interval after the start.
    start = times[0] - (np.median(np.diff(times[:100])) if len(times) > 1 else 0)
    return Uptime(pace.clock, knots, knots - lost - start)


def _downtimes(times: Floats, strides: Floats, evaluated: Floats) -> tuple[Floats, Floats, Floats]:
    """When each began and ended, and how much of it the job would have spent anyway."""
    if not len(gaps := np.diff(times)):
        return gaps, gaps, gaps
    usual = np.full(len(gaps), np.median(gaps))
    if (rising := strides > 0).any():  # some jobs log less often as they go on
        usual = np.maximum(usual, strides * np.median(gaps[rising] / strides[rising]))
    # Training falls silent for each evaluation, just before or just after the point at its step.
    after = times.searchsorted(evaluated, side="right") - 1
    around = np.maximum(*(gaps[(after + side).clip(0, len(gaps) - 1)] for side in (-1, 0)))
    pause = np.maximum(usual, np.sort(around)[(len(around) - 1) // 2])
    longest = np.where(strides < 0, pause, np.maximum(USUAL_PAUSES * pause, LEAST_DOWNTIME))
    down = np.flatnonzero(gaps > longest)
    # An evaluation soon after the last training point was still the old start's work.
    soon = np.minimum(times[down] + 2 * pause[down], times[down + 1])
    last = evaluated[(evaluated.searchsorted(soon) - 1).clip(0)]
    return np.where((times[down] < last) & (last < soon), last, times[down]), times[down + 1], usual[down]

"""How long a job had been running at each time in its log, leaving out the spells in which it was down."""

from typing import NamedTuple

import numpy as np

from esmon.judge.flags import all_of, any_of
from esmon.judge.verdict import Verdict
from esmon.series import WALL_CLOCK, Floats, Run, Series

LEAST_DOWNTIME = 30  # seconds; a shorter silence is a checkpoint or a slow disk
USUAL_PAUSES = 4  # a silence this many times the usual pause is downtime
_FAR = 1e9  # seconds before and after a log, where its clock simply runs on


class Uptime(NamedTuple):
    clock: str  # of the series whose times it converts
    knots: Floats  # times between which the running time grows evenly
    elapsed: Floats

    def at(self, time: float) -> float:
        return float(np.interp(time, self.knots, self.elapsed))

    def of(self, series: Series) -> Floats | None:
        """Seconds of running at each point, or None if the series is not on this clock."""
        if series.clock != self.clock or not np.isfinite(series.times).all():
            return None
        return np.interp(series.times, self.knots, self.elapsed)


def pacemaker(run: Run, verdict: Verdict) -> Series | None:
    """The series that best shows how a run went on: the most often logged of those that it is judged by."""
    names = [verdict.metric.name if verdict.metric else None, verdict.training_loss]
    known = [run.series[name] for name in names if name is not None and name in run.series]
    known = known or [run.series[name] for name in list(run.series)[:1]]
    return max((s for s in known if len(s) and s.clock == known[0].clock), key=len, default=None)


def uptime(run: Run, verdict: Verdict) -> Uptime | None:
    """None where the log has no times."""
    pace = pacemaker(run, verdict)
    if pace is None or not all_of(np.isfinite(times := pace.times)):
        return None
    if any_of(times[1:] < times[:-1]):
        if pace.clock != WALL_CLOCK:
            return None  # a clock that began again with each start, or that counts each epoch alone
        times = np.maximum.accumulate(times)
    gaps = times[1:] - times[:-1]
    start = times[0] - _middle(gaps[:99])  # the first point comes about one interval after the start
    ends = np.array([times[0] - _FAR, times[-1] + _FAR])
    if not any_of((gaps > LEAST_DOWNTIME) | (pace.steps[1:] < pace.steps[:-1])):
        return Uptime(pace.clock, ends, ends - start)
    evaluations = run.series.get(verdict.metric.name) if verdict.metric else None
    evaluated = evaluations.times if evaluations and evaluations.clock == pace.clock else times[:1]
    began, ended, usual = _downtimes(times, np.diff(pace.steps.astype(float)), np.sort(evaluated))
    knots = np.concatenate((ends[:1], np.column_stack((began, ended)).ravel(), ends[1:]))
    lost = np.repeat(np.cumsum([0, *(ended - began - usual).clip(0)]), 2)
    return Uptime(pace.clock, knots, knots - lost - start)


def _downtimes(times: Floats, strides: Floats, evaluated: Floats) -> tuple[Floats, Floats, Floats]:
    """When each began and ended, and how much of it the job would have spent anyway."""
    gaps = np.diff(times)
    usual = np.full(len(gaps), _middle(gaps))
    if (rising := strides > 0).any():  # some jobs log less often as they go on
        usual = np.maximum(usual, strides * _middle(gaps[rising] / strides[rising]))
    # Training falls silent for each evaluation, just before or just after the point at its step.
    after = times.searchsorted(evaluated, side="right") - 1
    around = np.maximum(*(gaps[(after + side).clip(0, len(gaps) - 1)] for side in (-1, 0)))
    pause = np.maximum(usual, _middle(around))
    longest = np.where(strides < 0, pause, np.maximum(USUAL_PAUSES * pause, LEAST_DOWNTIME))
    down = np.flatnonzero(gaps > longest)
    # An evaluation soon after the last training point was still the old start's work.
    soon = np.minimum(times[down] + 2 * pause[down], times[down + 1])
    last = evaluated[(evaluated.searchsorted(soon) - 1).clip(0)]
    return np.where((times[down] < last) & (last < soon), last, times[down]), times[down + 1], usual[down]


def _middle(values: Floats) -> float:
    """The low median: of one pause and one downtime, the pause."""
    return float(np.sort(values)[(len(values) - 1) // 2]) if len(values) else 0.0

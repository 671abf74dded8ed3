"""How long a job had been running at each time in its log, leaving out the spells in which it was down."""

from typing import NamedTuple

import numpy as np

from esmon.judge.flags import all_of, any_of
from esmon.judge.verdict import Verdict
from esmon.series import WALL_CLOCK, Floats, Ints, Run, Series, Wholes

LEAST_DOWNTIME = 30  # seconds; a shorter silence is a checkpoint or a slow disk
USUAL_PAUSES = 4  # a silence this many times the usual pause is downtime
_FAR = 1e9  # seconds before and after a log, where its clock simply runs on


class Uptime(NamedTuple):
    clock: str  # of the series whose times it converts
    knots: Floats  # times between which the running time grows evenly
    elapsed: Floats
    by_row: bool = False  # the knots are a table's rows instead

    def at(self, series: Series, index: int) -> float:
        """Seconds of running at one point of a series on this clock; NaN if it has no time."""
        return float(np.interp(self._places(series)[index], self.knots, self.elapsed))

    def of(self, series: Series) -> Floats | None:
        """Seconds of running at each point, or None if the series is not on this clock."""
        if series.clock != self.clock or not np.isfinite(places := self._places(series)).all():
            return None
        return np.interp(places, self.knots, self.elapsed)

    def _places(self, series: Series) -> Floats | Wholes:
        return series.moments if self.by_row else series.times


def pacemaker(run: Run, verdict: Verdict) -> Series | None:
    """The series that best shows how a run went on: the most often logged of those that it is judged by."""
    names = [verdict.metric.name if verdict.metric else None, verdict.training_loss]
    known = [run.series[name] for name in names if name is not None and name in run.series]
    known = known or [run.series[name] for name in list(run.series)[:1]]
    return max((s for s in known if len(s) and s.clock == known[0].clock), key=len, default=None)


def uptime(run: Run, verdict: Verdict) -> Uptime | None:
    """None where the log has no times."""
    if (pace := pacemaker(run, verdict)) is None:
        return None
    judged = run.series.get(verdict.metric.name) if verdict.metric else None
    evaluations = judged if judged and judged.clock == pace.clock else None
    times, evaluated = pace.times, evaluations.times if evaluations else pace.times[:1]
    is_whole, falls = all_of(np.isfinite(times)), any_of(times[1:] < times[:-1])
    if pace.clock != WALL_CLOCK and (falls or not is_whole or not all_of(np.isfinite(evaluated))):
        return _by_row(pace, evaluations)
    if not is_whole:
        return None
    return _by_time(pace.clock, pace.steps, np.maximum.accumulate(times) if falls else times, evaluated)


def _by_time(clock: str, steps: Ints, times: Floats, evaluated: Floats) -> Uptime:
    gaps = times[1:] - times[:-1]
    start = times[0] - _middle(gaps[:99])  # the first point comes about one interval after the start
    ends = np.array([times[0] - _FAR, times[-1] + _FAR])
    if not any_of((gaps > LEAST_DOWNTIME) | (steps[1:] < steps[:-1])):
        return Uptime(clock, ends, ends - start)
    began, ended, usual = _downtimes(times, np.diff(steps.astype(float)), np.sort(evaluated))
    knots = np.concatenate((ends[:1], np.column_stack((began, ended)).ravel(), ends[1:]))
    lost = np.repeat(np.cumsum([0, *(ended - began - usual).clip(0)]), 2)
    return Uptime(clock, knots, knots - lost - start)


def _by_row(pace: Series, evaluations: Series | None) -> Uptime | None:
    """For a table whose clock has blanks, or goes back: it began again with a new start, or was set."""
    timed = max(pace, evaluations or pace, key=lambda series: np.count_nonzero(np.isfinite(series.times)))
    known = np.isfinite(timed.times).nonzero()[0]
    rows, gaps = timed.moments[known], np.diff(timed.times[known])
    if 3 * np.count_nonzero(falls := gaps < 0) >= np.count_nonzero(gaps > 0):
        return None  # too few readings, or durations and not a clock
    gaps[falls] = _middle(gaps[~falls])
    times = np.append(0, gaps.cumsum())
    evaluated = np.interp(evaluations.moments, rows, times) if evaluations else times[:1]
    mended = _by_time(pace.clock, timed.steps[known], times, evaluated)
    elapsed = np.interp(times, mended.knots, mended.elapsed)
    # Before the first reading and after the last, a row takes as long as it does between them.
    a_row = (elapsed[-1] - elapsed[0]) / (rows[-1] - rows[0])
    start = min(rows[0], pace.moments[0]) - _middle(np.diff(pace.moments[:100]))
    elapsed += (rows[0] - start) * a_row - elapsed[0]
    knots = np.concatenate(([start], rows, [rows[-1] + _FAR]), dtype=float)
    return Uptime(pace.clock, knots, np.concatenate(([0], elapsed, [elapsed[-1] + _FAR * a_row])), True)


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


def _middle(values: Floats | Wholes) -> float:
    """The low median: of one pause and one downtime, the pause."""
    return float(np.sort(values)[(len(values) - 1) // 2]) if len(values) else 0.0

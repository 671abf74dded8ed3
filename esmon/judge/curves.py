"""Arithmetic on curves. Each result at an evaluation uses that evaluation and earlier ones alone."""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from esmon.judge.flags import all_of, count_to_last, counting
from esmon.judge.patience import as_loss
from esmon.judge.verdict import Point
from esmon.series import Floats, Ints, Series
from esmon.settings import Mode

SMOOTHING = 5  # evaluations in a median
LEAST_WINDOW, WINDOW_SHARE = 10, 5  # a line goes through the last fifth of a run, and at least ten values
_NEAR_ZERO = 1e-12


class Line(NamedTuple):
    """At each evaluation, the least-squares line through the recent levels."""

    slope: Floats  # for one evaluation
    error: Floats  # the slope's standard error
    scatter: Floats  # the levels' standard deviation about the line


class Curve:
    """A series of evaluations, with what the holds and the findings share."""

    def __init__(self, series: Series, mode: Mode) -> None:
        self.series, self.mode = series, mode
        self.name, self.steps, self.values = series.name, series.steps, series.values
        self.losses = as_loss(series.values, mode)
        self.seen = counting(len(series))  # evaluations so far

    def __len__(self) -> int:
        return len(self.losses)

    @cached_property
    def levels(self) -> Floats:
        """Lower is better. A value that is not finite repeats the one before."""
        levels = level_of(self.losses)
        finite = np.isfinite(levels)
        if all_of(finite):
            return levels
        filled = levels[np.maximum(count_to_last(finite) - 1, finite.argmax())]
        return np.where(np.isfinite(filled), filled, 0.0)

    @cached_property
    def smooth(self) -> Floats:
        """The median of each level and those just before it."""
        padded = self.levels.take(np.arange(1 - SMOOTHING, len(self)), mode="clip")
        windows = np.ndarray((len(self), SMOOTHING), padded.dtype, padded, 0, padded.strides * 2).copy()
        windows.sort()
        return windows[:, SMOOTHING // 2]

    @cached_property
    def rise(self) -> Floats:
        """How far the median is above its lowest so far."""
        return self.smooth - np.minimum.accumulate(self.smooth)

    @cached_property
    def line(self) -> Line:
        count = len(self)
        starts, *shape = _windows(count.bit_length())
        start, (middle, width, spread) = starts[:count], (each[:count] for each in shape)
        y = self.levels - self.levels[0]
        total, moment, squares = (_window_sums(terms, start) for terms in (y, y * self.seen, y * y))
        moment -= middle * total
        slope = moment / spread
        variance = np.abs(squares - total * total / width - slope * moment) / (width - 2)
        return Line(slope, np.sqrt(variance / spread), np.sqrt(variance))

    def point(self, index: int) -> Point:
        return Point(self.steps.item(index), self.values.item(index))

    def at(self, index: int) -> str:
        step, value = self.point(index)
        return f"{value:.4g} at step {step}"


@cache
def _windows(bits: int) -> tuple[Ints, Floats, Floats, Floats]:
    """For runs of under 2**bits evaluations: each line's start, middle and width, and the spread of its x."""
    seen = counting(2**bits - 1)
    start = np.maximum(seen - np.maximum(LEAST_WINDOW, seen // WINDOW_SHARE), 0)
    width = (seen - start).astype(float)
    return start, seen - (width - 1) / 2, width, width * (width * width - 1) / 12


def _window_sums(terms: Floats, starts: Ints) -> Floats:
    running = np.zeros(len(terms) + 1)
    sums: Floats = np.add.accumulate(terms, out=running[1:]) - running[starts]
    return sums


def level_of(values: Floats) -> Floats:
    """A logarithm for either sign: a difference is a relative change, and a spike cannot swamp a sum."""
    return np.arcsinh(np.divide(values, _NEAR_ZERO, dtype=np.float64))


def logged_by(series: Series, evaluations: Series) -> Ints:
    """How many of the series' points go with each evaluation or an earlier one."""
    points, count = len(series), len(evaluations)
    if not points or not count:
        return np.zeros(count, np.int64)
    if points == count and series.steps.tobytes() == evaluations.steps.tobytes():
        return counting(count)
    by_step = series.steps.searchsorted(evaluations.steps, "right")
    if series.clock != evaluations.clock:
        return by_step
    by_clock = series.moments.searchsorted(evaluations.moments, "right")
    if series.per_batch or by_clock.tobytes() == by_step.tobytes():
        return by_clock
    if by_clock[0] == points or by_clock[-1] == 0:  # written one after the other, once training was over
        return by_step
    # Steps are exact where the two share an axis. Elsewhere (batches against epochs) the clock decides.
    return np.where(np.abs(by_step - by_clock) <= 1, by_step, by_clock)


def latest_by(series: Series, evaluations: Series) -> Ints:
    """The index of the series' latest point at each evaluation; of its first, before there is one."""
    return np.maximum(logged_by(series, evaluations) - 1, 0)


def shares_axis(series: Series, evaluations: Series) -> bool:
    by_step = series.steps.searchsorted(evaluations.steps, "right")
    return not series.per_batch and all_of(logged_by(series, evaluations) == by_step)


def mean_between(series: Series, evaluations: Series) -> Floats:
    """The series' mean since the evaluation before; its last mean where it has no new point, else NaN."""
    ends = np.maximum.accumulate(np.concatenate(([0], logged_by(series, evaluations))))
    if not ends[-1]:
        return np.full(len(evaluations), np.nan)
    is_new = np.concatenate(([True], ends[1:] > ends[:-1]))
    edges = ends[is_new]
    means: Floats = series.reduced(np.add, edges) / (edges[1:] - edges[:-1])
    return means if all_of(is_new) else np.concatenate(([np.nan], means))[is_new[1:].cumsum()]

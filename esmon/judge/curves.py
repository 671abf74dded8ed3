"""Arithmetic on curves. Each result at an evaluation uses that evaluation and earlier ones alone."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from esmon.judge.patience import as_loss
from esmon.series import Flags, Floats, Ints, Series
from esmon.settings import Mode

SMOOTHING = 5  # evaluations in a median
LEAST_WINDOW, WINDOW_SHARE = 10, 5  # a line goes through the last fifth of a run, and at least ten values
_NEAR_ZERO = 1e-12
_BACK = np.arange(-SMOOTHING, 0)


@dataclass(frozen=True)
class Line:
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
        self.seen = np.arange(1, len(series) + 1)  # evaluations so far

    def __len__(self) -> int:
        return len(self.losses)

    @cached_property
    def levels(self) -> Floats:
        """Lower is better. A value that is not finite repeats the one before."""
        levels = level_of(self.losses)
        finite = np.isfinite(levels)
        if finite.all():
            return levels
        filled = levels[np.maximum(last_where(finite), finite.argmax())]
        return np.where(np.isfinite(filled), filled, 0.0)

    @cached_property
    def smooth(self) -> Floats:
        """The median of each level and those just before it."""
        windows = self.levels.take(self.seen[:, None] + _BACK, mode="clip")
        windows.sort()
        return windows[:, SMOOTHING // 2]

    @cached_property
    def rise(self) -> Floats:
        """How far the median is above its lowest so far."""
        return self.smooth - np.minimum.accumulate(self.smooth)

    @cached_property
    def line(self) -> Line:
        starts, shapes = _windows(len(self).bit_length())
        start, (middle, width, spread) = starts[: len(self)], shapes[:, : len(self)]
        sums = np.zeros((3, len(self) + 1))
        y = np.subtract(self.levels, self.levels[0], out=sums[0, 1:])
        sums[1, 1:], sums[2, 1:] = y * self.seen, y * y
        sums = sums.cumsum(axis=1)
        total, moment, squares = sums[:, 1:] - sums.take(start, axis=1)
        moment -= middle * total
        slope = moment / spread
        variance = np.abs(squares - total * total / width - slope * moment) / (width - 2)
        return Line(slope, np.sqrt(variance / spread), np.sqrt(variance))

    def at(self, index: int) -> str:
        return f"{self.values[index]:.4g} at step {self.steps[index]}"


@cache
def _windows(bits: int) -> tuple[Ints, Floats]:
    """For runs of under 2**bits evaluations: each line's start, middle and width, and the spread of its x."""
    seen = np.arange(1, 2**bits)
    start = np.maximum(seen - np.maximum(LEAST_WINDOW, seen // WINDOW_SHARE), 0)
    width = (seen - start).astype(float)
    return start, np.array([seen - (width - 1) / 2, width, width * (width * width - 1) / 12])


def level_of(values: Floats) -> Floats:
    """A logarithm for either sign: a difference is a relative change, and a spike cannot swamp a sum."""
    return np.arcsinh(np.divide(values, _NEAR_ZERO, dtype=np.float64))


def last_where(flags: Flags) -> Ints:
    """For each index, the last one up to it that is flagged; -1 before the first."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))


def since(flags: Flags) -> Floats:
    """For each index, how far back the last flagged one is; infinitely far before the first."""
    index = np.arange(len(flags), dtype=float)
    distances: Floats = index - np.maximum.accumulate(np.where(flags, index, -np.inf))
    return distances


def logged_by(series: Series, evaluations: Series) -> Ints:
    """How many of the series' points go with each evaluation or an earlier one."""
    if not len(series) or not len(evaluations):
        return np.zeros(len(evaluations), np.int64)
    if len(series) == len(evaluations) and series.steps.tobytes() == evaluations.steps.tobytes():
        return np.arange(1, len(series) + 1)
    by_step = series.steps.searchsorted(evaluations.steps, side="right")
    if series.clock != evaluations.clock:
        return by_step
    by_clock = series.moments.searchsorted(evaluations.moments, side="right")
    if series.per_batch:
        return by_clock
    if by_clock[0] == len(series) or by_clock[-1] == 0:  # written one after the other, once training was over
        return by_step
    # Steps are exact where the two share an axis. Elsewhere (batches against epochs) the clock decides.
    return np.where(np.abs(by_step - by_clock) <= 1, by_step, by_clock)


def latest_by(series: Series, evaluations: Series) -> Ints:
    """The index of the series' latest point at each evaluation; of its first, before there is one."""
    return np.maximum(logged_by(series, evaluations) - 1, 0)


def shares_axis(series: Series, evaluations: Series) -> bool:
    by_step = series.steps.searchsorted(evaluations.steps, side="right")
    return not series.per_batch and bool((logged_by(series, evaluations) == by_step).all())


def mean_between(series: Series, evaluations: Series) -> Floats:
    """The series' mean since the evaluation before; its last mean where it has no new point, else NaN."""
    ends = np.maximum.accumulate(logged_by(series, evaluations))
    starts = np.concatenate(([0], ends[:-1]))
    has_points = ends > starts
    if not has_points.any():
        return np.full(len(evaluations), np.nan)
    sums = np.add.reduceat(series.values[: ends[-1]], starts[has_points])
    means: Floats = np.concatenate(([np.nan], sums / (ends - starts)[has_points]))[has_points.cumsum()]
    return means

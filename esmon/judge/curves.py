"""Arithmetic on curves. Each result at an evaluation uses that evaluation and earlier ones alone."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from esmon.series import Floats, Ints, Series


def logged_by(series: Series, evaluations: Series) -> Ints:
    """How many of the series' points go with each evaluation or an earlier one."""
    if not len(series) or not len(evaluations):
        return np.zeros(len(evaluations), np.int64)
    by_step = np.searchsorted(series.steps, evaluations.steps, side="right")
    if series.clock != evaluations.clock:
        return by_step
    by_clock = np.searchsorted(np.maximum.accumulate(series.moments), evaluations.moments, side="right")
    if series.per_batch:
        return by_clock
    if by_clock[0] == len(series) or by_clock[-1] == 0:  # written one after the other, once training was over
        return by_step
    # Steps are exact where the two share an axis. Elsewhere (batches against epochs) the clock decides.
    return np.where(np.abs(by_step - by_clock) <= 1, by_step, by_clock)


def mean_between(series: Series, evaluations: Series) -> Floats:
    """The series' mean since the evaluation before; its last mean where it has no new point, else NaN."""
    ends = np.maximum.accumulate(logged_by(series, evaluations))
    starts = np.concatenate(([0], ends[:-1]))
    has_points = ends > starts
    if not has_points.any():
        return np.full(len(evaluations), np.nan)
    sums = np.add.reduceat(series.values[: ends[-1]], starts[has_points], dtype=np.float64)
    means = np.concatenate(([np.nan], sums / (ends - starts)[has_points]))
    return means[np.cumsum(has_points)]


def trailing_median(values: Floats, width: int) -> Floats:
    """The median of each value and those just before it. `width` is odd."""
    padded = np.concatenate((np.repeat(values[:1], width - 1), values))
    return np.sort(sliding_window_view(padded, width))[:, width // 2]

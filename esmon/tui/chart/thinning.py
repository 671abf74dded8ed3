"""Millions of points to a few hundred, for display, losing no spike, no extreme and no gap."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from esmon.series import Flags, Floats, Ints

MOST_SWEEPS = 32
SMOOTH_POINTS = 4000


@dataclass(frozen=True)
class Buckets:
    """Stretches of neighbouring points, each reduced to what a column of dots can show of it."""

    starts: Ints  # the index of each one's first point
    first: Floats
    last: Floats
    low: Floats  # of its finite values; NaN when it has none
    high: Floats
    broken: Flags  # it holds a NaN or an infinity


def thin(values: Floats, starts: Ints) -> Buckets:
    """`starts` rise strictly, from 0."""
    ends = np.append(starts[1:], len(values))
    low, high = (extreme.reduceat(values, starts).astype(float) for extreme in (np.minimum, np.maximum))
    broken = ~(np.isfinite(low) & np.isfinite(high))
    for i in np.flatnonzero(broken):
        stretch = values[starts[i] : ends[i]]
        finite = stretch[np.isfinite(stretch)]
        low[i], high[i] = (finite.min(), finite.max()) if len(finite) else (np.nan, np.nan)
    return Buckets(starts, values[starts].astype(float), values[ends - 1].astype(float), low, high, broken)


def split_evenly(count: int, parts: int) -> Ints:
    """The starts of at most `parts` buckets with about as many points each."""
    parts = min(parts, count)
    return np.arange(parts) * count // parts


def split_at(x: Ints | Floats, edges: Floats) -> Ints:
    """The starts of the buckets that `edges` cut a rising `x` into."""
    if x.dtype.kind == "i":  # else numpy converts all of x for the search
        edges = np.ceil(edges).clip(-9e18, 9e18)
    starts = np.searchsorted(x, edges.astype(x.dtype))
    return np.array(sorted({0, *starts.tolist()} - {len(x)}))


def sweeps(x: Ints | Floats, y: Floats) -> Iterator[tuple[Ints | Floats, Floats]]:
    """The stretches in which x rises. Too many to tell apart are merged into one band."""
    falls = np.flatnonzero(x[1:] < x[:-1]) + 1
    if len(falls) >= MOST_SWEEPS:
        order = np.argsort(x, kind="stable")
        yield x[order], y[order]
    elif len(x):
        yield from zip(np.split(x, falls), np.split(y, falls), strict=True)


def within(x: Ints | Floats, y: Floats, low: float, high: float) -> tuple[Ints | Floats, Floats]:
    """The points from `low` to `high`, and those at which the curve crosses the two."""
    if not len(x) or low <= x.min() <= x.max() <= high:
        return x, y
    xs, ys = [np.empty(0)], [np.empty(0)]
    for steps, values in sweeps(x, y):
        start, end = np.count_nonzero(steps < low), np.count_nonzero(steps <= high)
        if start < len(steps) and end > 0:
            around = slice(max(start - 1, 0), end + 1)
            xs.append(steps[around].astype(float).clip(low, high))
            ys.append(values[around].astype(float))
            for side, pair in ((0, slice(2)), (-1, slice(-2, None))):
                if xs[-1][side] != steps[around][side]:
                    ys[-1][side] = np.interp(xs[-1][side], steps[around][pair], values[around][pair])
    return np.concatenate(xs), np.concatenate(ys)


def smoothed(x: Ints | Floats, y: Floats, share: float) -> tuple[Ints | Floats, Floats]:
    """The mean of each value and its neighbours, over `share` of them all. What is not finite stays."""
    if not share:
        return x, y
    if len(y) > 2 * SMOOTH_POINTS:  # far more than the result has detail for
        starts = split_evenly(len(y), SMOOTH_POINTS)
        sizes = np.diff(starts, append=len(y))
        with np.errstate(all="ignore"):
            means = np.add.reduceat(y, starts, dtype=float) / sizes
        if np.isfinite(means).all():
            x, y = x[starts + sizes // 2], means
    return x, _moving_mean(y, share)


def _moving_mean(values: Floats, share: float) -> Floats:
    count, finite = len(values), np.isfinite(values)
    reach = min(max(round(count * share / 2), 1), (count - 1) // 2)

    def sums(terms: Floats | Flags) -> Floats:
        """The window narrows towards both ends, which then do not lag."""
        before = np.zeros(count + 1)
        np.cumsum(terms, dtype=float, out=before[1:])
        middle = before[2 * reach + 1 :] - before[: count - 2 * reach]
        head = before[1 : 2 * reach : 2]
        tail = before[-1] - before[count - 2 * reach + 1 : count : 2]
        return np.concatenate((head, middle, tail))

    with np.errstate(all="ignore"):
        means = sums(np.where(finite, values, 0)) / sums(finite)
    return np.where(finite & np.isfinite(means), means, values)


def extent(values: Floats) -> tuple[float, float] | None:
    """Of the finite values."""
    if not len(values):
        return None
    whole = thin(values, split_evenly(len(values), 1))
    return None if np.isnan(whole.low[0]) else (float(whole.low[0]), float(whole.high[0]))

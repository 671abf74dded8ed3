"""Whether a loss has become, and stayed, non-finite or exploded."""

import math
from typing import NamedTuple

import numpy as np

from esmon.judge.curves import Curve, latest_by, logged_by, shares_axis
from esmon.judge.evidence import Evidence
from esmon.judge.flags import lately
from esmon.series import Flags, Floats, Ints, Series

EXPLODED = 100  # times the first loss, and times the level just before
BEYOND_DOUBT = 1e9  # times the first loss, however slowly it got there
# NaN must last a tenth as many points as came before it, within these limits; an explosion twice that.
LEAST_POINTS, MOST_POINTS = 5, 100
NEAR_BEST = 0.2
_BLOCK = 1024  # points


class Divergence(NamedTuple):
    name: str
    onset: int  # the step of the first bad point
    value: float  # the loss when there was no more doubt
    step: int  # when that was: on the judged metric's axis, where there is one
    evaluations: int  # how many there had been by then
    latest: int | None  # the last point's step, if the loss has not come back

    def __str__(self) -> str:
        what = "NaN" if np.isnan(self.value) else "infinite" if np.isinf(self.value) else "exploded"
        return f"{self.name} {what} since step {self.onset}"


def divergences(evidence: Evidence) -> list[Divergence]:
    """The first and the last, in order."""
    loss = evidence.training or (evidence.loss.series if evidence.loss else None)
    if not loss:
        return []
    values = loss.values
    opening = values.item(0 if math.isfinite(values[0]) else np.isfinite(values).argmax())
    scale = max(1.0, abs(opening))
    if not len(bad := _bad_points(loss, EXPLODED * scale)):  # all that a healthy run costs
        return []

    breaks = np.flatnonzero(np.diff(bad) > 1)
    starts, ends = bad[np.append(0, breaks + 1)], bad[np.append(breaks, -1)] + 1
    needed = np.clip(starts // 10, LEAST_POINTS, MOST_POINTS)
    needed[starts == 0] *= 4  # mixed precision can overflow until it has found its scale
    judged = evidence.judged
    counts = logged_by(loss, judged.series) if judged else np.zeros(0, np.int64)
    sound = _sound(judged, evidence.loss) if judged else np.zeros(0, bool)
    third = np.append(counts, np.inf).take(counts.searchsorted(starts, side="right") + 2, mode="clip")
    needed = np.clip(third - starts, 3, needed).astype(np.int64)  # three evaluations are evidence enough
    long = ends - starts >= needed

    found = []
    for start, end, least in zip(
        starts[long].tolist(), ends[long].tolist(), needed[long].tolist(), strict=True
    ):
        at = np.arange(start + least - 1, end)
        sure = _is_lost(loss, at, start, least, scale)
        evaluations = counts.searchsorted(at + 1, side="right")
        if judged:
            # An epoch's mean is NaN after one bad batch. An evaluation since then shows whether it mattered.
            sure &= ~((evaluations > 0) & (counts[evaluations - 1] > start) & sound[evaluations - 1])
        if sure.any():
            first = int(sure.argmax())
            step, latest = (_step(loss, at[i], judged, evaluations[i]) for i in (first, -1))
            found.append(
                Divergence(
                    loss.name,
                    int(loss.steps[start]),
                    float(values[at[first]]),
                    step,
                    int(evaluations[first]),
                    latest if end == len(values) and sure[-1] else None,
                )
            )
    return found


def _bad_points(loss: Series, limit: float) -> Ints:
    """Those that are not finite, or above the limit. A long series is searched only where it has any."""

    def are_bad(lows: Floats, highs: Floats) -> Ints:
        return (~((highs <= limit) & (lows > -np.inf))).nonzero()[0]

    if len(loss) <= _BLOCK:
        return are_bad(loss.values, loss.values)
    edges = np.append(np.arange(0, len(loss), _BLOCK), len(loss))
    blocks = are_bad(loss.reduced(np.minimum, edges), loss.reduced(np.maximum, edges))
    suspects: Ints = (edges[blocks, None] + np.arange(_BLOCK)).ravel()
    suspects = suspects[suspects < len(loss)]
    return suspects[are_bad(loss.values[suspects], loss.values[suspects])]


def _is_lost(loss: Series, at: Ints, start: int, least: int, scale: float) -> Flags:
    """Losses of adversarial and reinforcement learning may grow a long way, but not all at once."""
    values = loss.values
    now, earlier = values[at], values[at - least + 1]
    before = np.median(np.abs(values[max(0, start - least) : start])) if start else scale
    is_sudden = values[at[0]] >= EXPLODED * before
    stays = (at - start + 1 >= 2 * least) & ~(now < earlier / 2) & (is_sudden | (now > BEYOND_DOUBT * scale))
    lost: Flags = np.where(np.isfinite(now), stays, ~np.isfinite(earlier) | (at - start + 1 >= 2 * least))
    return lost


def _sound(judged: Curve, loss: Curve | None) -> Flags:
    """The evaluations that a model with ruined weights would not have given."""
    lowest = np.minimum.accumulate(judged.losses)
    improved = np.append(False, lowest[1:] < lowest[:-1])
    near = judged.losses - lowest <= NEAR_BEST * np.abs(lowest)
    near &= np.logical_or.accumulate(improved)  # else its best may be no better than chance
    # On lopsided classes, one answer to everything scores nearly as well, but the same each time.
    is_alive = lately(np.diff(judged.losses, prepend=np.nan) != 0, 2)
    if loss:
        is_alive |= np.isfinite(loss.losses)[latest_by(loss.series, judged.series)]
    sound: Flags = improved | (near & is_alive)
    return sound


def _step(loss: Series, at: int, judged: Curve | None, evaluations: int) -> int:
    if judged and evaluations and not shares_axis(loss, judged.series):
        return int(judged.steps[evaluations - 1])
    return int(loss.steps[at])

"""Which points of a series no longer count: those that a restart went back over, and stray evaluations."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from esmon.lineage import Lineage
from esmon.logs.part import Mark
from esmon.logs.trace import Trace
from esmon.series import Flags, Ints
from esmon.vocabulary import role_of

MOST_RESTARTS = 1000  # the latest reach into other series; any fall still supersedes its own series' points
_NEVER = np.iinfo(np.int64).max
type Cut = tuple[int, int]  # of so many first points, those from this step on are superseded


class Restart(NamedTuple):
    step: int
    at: Mark
    from_scratch: bool
    reached: int | None  # about how far training had come; series beyond it are on another axis
    previous: Mark | None  # training's last point before it


def superseded(
    trace: Trace, restarts: list[Restart], training: Trace | None, per_batch: bool
) -> Flags | None:
    """None where every point is current."""
    is_training = role_of(trace.name).is_training
    strays = None if per_batch or is_training or not training else _strays(trace, restarts, training)
    if trace.always_rises and strays is None and not restarts:
        return None
    steps, cuts = trace.steps, _cuts(trace, restarts, per_batch)
    gone = np.zeros(len(trace), bool) if strays is None else strays
    if not per_batch and is_training:
        # Many points at one step are an epoch's batches, and all count.
        cuts += zip(trace.falls, steps[trace.falls].tolist(), strict=True)
    elif not per_batch:
        kept = np.flatnonzero(~gone)
        gone[kept[:-1]] = _reached(steps[kept[:-1]], steps[kept[1:]])
    if cuts:
        cut = (trace.lineage or Lineage()).flags(tuple(cuts), lambda: _cut_off(steps, cuts))
        gone[: len(cut)] |= cut
    return gone if gone.any() else None


def _cuts(trace: Trace, restarts: list[Restart], per_batch: bool) -> list[Cut]:
    cuts = []
    for restart in restarts:
        if not (older := _older(trace, restart)):
            continue
        if restart.from_scratch:
            cuts.append((older, -_NEVER))
        elif not per_batch and (restart.reached is None or trace.steps[older - 1] <= restart.reached):
            cuts.append((older, restart.step))
    return cuts


def _older(trace: Trace, restart: Restart) -> int:
    """How many points came before the restart. A new start may evaluate before it logs any training."""
    older = trace.before(restart.at)
    at = bisect_left(trace.falls, trace.before(restart.previous) if restart.previous else older)
    return min([older, *trace.falls[at : at + 1]])


def _strays(trace: Trace, restarts: list[Restart], training: Trace) -> Flags | None:
    """Evaluations at or before a step already evaluated, which no training went back for."""
    steps = trace.steps
    is_late = len(steps) > 2 and steps[-1] - steps[-2] == 1 < steps[-2] - steps[-3]
    is_late = is_late and training.steps[-1] < steps[-1]  # else training really took that one more step
    if trace.always_rises and not is_late:
        return None
    strays = np.zeros(len(trace), bool)
    restarted = {trace.before(restart.at) for restart in restarts}
    for fall in trace.falls[-MOST_RESTARTS:]:  # between spells: the next evaluations go on from before
        resumes = np.flatnonzero(steps[fall : fall + 4] > steps[fall - 1])
        if len(resumes) and steps[fall] < steps[fall - 1] and restarted.isdisjoint((fall, fall + 1)):
            strays[fall : fall + resumes[0]] = True

    # After the last training point, the first evaluation at a step is the regular one.
    last = training.mark(len(training) - 1)
    since_restart = max([trace.before(training.mark(0)), *restarted])  # sanity checks come before that
    first = max(trace.before(last._replace(position=last.position + 1)) - 1, since_restart)
    repeats_often = (np.diff(steps[since_restart + 1 : first + 1]) == 0).any()
    reached = np.maximum.accumulate(steps[first:-1])
    if is_late:  # Lightning's `validate` logs one step on from where `fit` left off
        reached += 1
    strays[first + 1 :] |= steps[first + 1 :] < reached if repeats_often else steps[first + 1 :] <= reached
    return strays


def _cut_off(steps: Ints, cuts: list[Cut]) -> Flags:
    """Flags for the points up to the last cut."""
    counts, first_steps = np.array(cuts).T
    floors = np.full(counts.max(), _NEVER)
    np.minimum.at(floors, counts - 1, first_steps)
    return _reached(steps[: len(floors)], floors)


def _reached(steps: Ints, floors: Ints) -> Flags:
    """Which steps are at or above their own floor, or any later one."""
    return steps >= np.minimum.accumulate(floors[::-1])[::-1]

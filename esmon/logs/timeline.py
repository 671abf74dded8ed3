"""Restarts: which points of a log a later start has superseded.

Steps fall for three reasons, and only the first is a restart:
- training goes back to a checkpoint, or to its beginning;
- a series is logged at the batch index, or some sum with it, which goes back each epoch;
- an evaluation is made by itself, between two spells of training or after the last.
"""

from bisect import bisect_left
from functools import cached_property
from typing import NamedTuple

import numpy as np

from esmon.lineage import Lineage
from esmon.logs.rivals import in_order
from esmon.logs.trace import Mark, Part, Tapes, Trace
from esmon.series import WALL_CLOCK, Flags, Ints, Series
from esmon.vocabulary import role_of

MOST_RESTARTS = 1000  # the latest reach into other series; any fall still supersedes its own series' points
_BURST = 4  # points; two or three at once may be a model and its averaged copies
_NOT_SINCE_START = "no evaluation since the job last started"
_NEVER = np.iinfo(np.int64).max
Cut = tuple[int, int]  # of so many first points, those from this step on are superseded


class Restart(NamedTuple):
    step: int
    at: Mark
    from_scratch: bool
    reached: int | None  # about how far training had come; series beyond it are on another axis
    previous: Mark | None  # training's last point before it


class Timeline:
    """Files that share a clock: a run's event files, or one table."""

    def __init__(self, parts: list[Part], timed: bool, tapes: Tapes, abandoned: bool = False) -> None:
        """`abandoned`: a later job has started afresh in other files."""
        self._abandoned = abandoned
        self.parts, self.clash = in_order(parts)
        self.names = {name: None for part in self.parts for name in part.tags}
        self._timed, self._tapes = timed, tapes
        self._traces: dict[str, Trace] = {}

    def series(self, name: str) -> Series:
        trace = self._trace(name)
        is_training = role_of(name).is_training
        bursts = 0 if is_training else self._bursts(trace)
        per_batch = bursts > 1 or self._is_per_batch(trace)
        superseded = self._superseded(
            trace, per_batch, None if per_batch or is_training else self._strays(trace)
        )
        if self._abandoned:
            superseded = np.ones(len(trace), bool)
        doubt = "these look like a validation's batches" if bursts else self._doubt(trace)
        if superseded is not None and superseded[-1]:
            doubt = _NOT_SINCE_START
        clock = WALL_CLOCK if self._timed else str(self.parts[0].contents.path)
        columns = trace.steps, trace.values, trace.times, trace.moments
        return Series(name, *columns, clock, superseded, doubt, per_batch).descending_from(trace.lineage)

    @cached_property
    def restarts(self) -> list[Restart]:
        training = self._training
        found = [
            self._restart(start.step, Mark(part, start.position, max(start.time, part.opened)), None)
            for part in self.parts
            for start in part.contents.starts[-MOST_RESTARTS:]
        ]
        if training and training.falls and not self._is_per_batch(training):
            marked = {training.before(restart.at) for restart in found}
            for fall in training.falls[-MOST_RESTARTS:]:
                if fall not in marked:
                    at = training.mark(fall)
                    at = at.part.beginning if at.part and training.opens_file(fall) else at
                    found.append(self._restart(int(training.steps[fall]), at, fall))
        return sorted(found, key=lambda restart: restart.at.moment)

    @property
    def began_afresh(self) -> float | None:
        """When these event files began, if they hold a whole job: from its first steps, with validation."""
        training = self._training
        if not training or len(training) < 2 or not self._validation:
            return None
        first, second = training.steps[:2]
        return self.parts[0].opened if first <= second - first else None

    def _trace(self, name: str) -> Trace:
        if name not in self._traces:
            self._traces[name] = Trace(name, self.parts, self._timed, self._tapes)
        return self._traces[name]

    def _size(self, name: str) -> int:
        return sum(part.contents.counts[part.tags[name]] for part in self.parts if name in part.tags)

    @cached_property
    def _training(self) -> Trace | None:
        """The series that best shows where training is: its most often logged loss."""
        names = [name for name in self.names if (role := role_of(name)).kind != "other" and role.is_training]
        losses = [name for name in names if role_of(name).kind == "loss"]
        return self._trace(max(losses or names, key=self._size)) if names else None

    @cached_property
    def _validation(self) -> Trace | None:
        """The series that best shows where validation is: the one with the plainest name."""
        roles = {name: role for name in self.names if (role := role_of(name)).mode and not role.is_training}
        name = min(roles, key=lambda n: (roles[n].split != "val", len(roles[n].qualifiers)), default=None)
        return self._trace(name) if name else None

    def _doubt(self, trace: Trace) -> str | None:
        """Why the series' last point may not speak for the job that is running now."""
        if self.restarts and trace.before(self.restarts[-1].at) == len(trace):
            return _NOT_SINCE_START
        if len(self.parts) == 1:
            return None
        if trace.before(Mark(None, 0, max(part.beginning.moment for part in self.parts))) == len(trace):
            return _NOT_SINCE_START
        if self.clash and trace.before(self.clash.until) > len(trace) - 3:
            return "two jobs write to this folder"
        # Keras buffers train/ and validation/ apart, so training may show that evaluations are yet to arrive.
        training = self._training
        if training and training.last_part is not trace.last_part and len(trace) > 1:
            done = [training.before(trace.mark(at)) for at in range(max(0, len(trace) - 4), len(trace))]
            if len(training) - done[-1] > 2 * np.diff(done).max() + 1:
                return "its evaluations lag behind its training"
        return None

    def _bursts(self, trace: Trace) -> int:
        """How many times the series came thick and fast after a spell of training: a point for each batch."""
        training = self._training
        if not self._timed or not training or len(trace) < _BURST or role_of(trace.name).split != "val":
            return 0
        trained = training.moments.searchsorted(trace.moments[:10_000])
        if not np.count_nonzero(trained[_BURST - 1 :] == trained[: 1 - _BURST]):
            return 0
        starts = np.flatnonzero(np.diff(trained, prepend=0) > 0)
        lengths = np.diff(starts, append=len(trained))
        if 2 * np.count_nonzero(lengths >= _BURST) < len(starts):
            return 0
        starts = starts[lengths >= _BURST]
        spells = trace.moments[starts] - np.where(starts > 0, trace.moments[starts - 1], training.moments[0])
        paces = (trace.moments[starts + _BURST - 1] - trace.moments[starts]) / (_BURST - 1)
        hurried = int(np.count_nonzero(10 * paces < spells))
        return hurried if 2 * hurried > len(starts) else 0

    def _restart(self, step: int, at: Mark, fall: int | None) -> Restart:
        training = self._training
        done = fall or (training.before(at) if training else 0)
        if not training or not done:
            return Restart(step, at, step <= 0, None, None)
        first, last = int(training.steps[0]), int(training.steps[done - 1])
        # A first point one logging interval from zero is a beginning too, if the interval has changed.
        interval = int(training.steps[done + 1]) - step if fall and done + 1 < len(training) else 0
        from_scratch = step <= first or (first > 0 and step <= interval)
        stride = last - int(training.steps[done - 2]) if done > 1 else first + 1
        return Restart(step, at, from_scratch, last + 2 * max(stride, 1), training.mark(done - 1))

    def _is_per_batch(self, trace: Trace) -> bool:
        """Whether the series goes back while the other half of the loop carries on."""
        if not trace.falls:
            return False
        is_training = role_of(trace.name).is_training
        other = self._validation if is_training else self._training
        if not other:
            return False
        returns = overlaps = 0
        for fall in trace.falls[:50]:
            since, until = other.before(trace.mark(fall - 1)), other.before(trace.mark(fall))
            around = other.steps[max(since - 1, 0) : until + 1]
            if trace.opens_file(fall) or not until or len(around) < 2 or (np.diff(around) <= 0).any():
                continue
            returns += trace.steps[fall] <= trace.steps[0]
            # `epoch * n + batch` with too small an n: a true restart would have evaluated that step again.
            overlaps += until < len(other) and trace.steps[fall] <= other.steps[until - 1]
        return bool(returns >= 1 or overlaps >= 2) if is_training else bool(returns >= 2)

    def _superseded(self, trace: Trace, per_batch: bool, strays: Flags | None) -> Flags | None:
        if trace.always_rises and strays is None and not self.restarts:
            return None
        steps, cuts = trace.steps, self._cuts(trace, per_batch)
        gone = np.zeros(len(trace), bool) if strays is None else strays
        if not per_batch and role_of(trace.name).is_training:
            # Many points at one step are an epoch's batches, and all count.
            cuts += zip(trace.falls, steps[trace.falls].tolist(), strict=True)
        elif not per_batch:
            kept = np.flatnonzero(~gone)
            gone[kept[:-1]] = _reached(steps[kept[:-1]], steps[kept[1:]])
        if cuts:
            cut = (trace.lineage or Lineage()).flags(tuple(cuts), lambda: _cut_off(steps, cuts))
            gone[: len(cut)] |= cut
        return gone if gone.any() else None

    def _cuts(self, trace: Trace, per_batch: bool) -> list[Cut]:
        cuts = []
        for restart in self.restarts:
            if not (older := self._older(trace, restart)):
                continue
            if restart.from_scratch:
                cuts.append((older, -_NEVER))
            elif not per_batch and (restart.reached is None or trace.steps[older - 1] <= restart.reached):
                cuts.append((older, restart.step))
        return cuts

    def _older(self, trace: Trace, restart: Restart) -> int:
        """How many points came before the restart. A new start may evaluate before it logs any training."""
        older = trace.before(restart.at)
        at = bisect_left(trace.falls, trace.before(restart.previous) if restart.previous else older)
        return min([older, *trace.falls[at : at + 1]])

    def _strays(self, trace: Trace) -> Flags | None:
        """Evaluations at or before a step already evaluated, which no training went back for."""
        training, steps = self._training, trace.steps
        is_late = len(steps) > 2 and steps[-1] - steps[-2] == 1 < steps[-2] - steps[-3]
        if not training or (trace.always_rises and not is_late):
            return None
        strays = np.zeros(len(trace), bool)
        restarted = {trace.before(restart.at) for restart in self.restarts}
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
        strays[first + 1 :] |= (
            steps[first + 1 :] < reached if repeats_often else steps[first + 1 :] <= reached
        )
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

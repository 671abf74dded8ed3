"""Finds the restarts in a log, and builds its series with what those mean for them.

Steps fall for three reasons, and only the first is a restart:
- training goes back to a checkpoint, or to its beginning;
- a series is logged at the batch index, or some sum with it, which goes back each epoch;
- an evaluation is made by itself, between two spells of training or after the last.
"""

from functools import cached_property

import numpy as np

from esmon.logs.part import Mark, Part
from esmon.logs.rivals import in_order
from esmon.logs.superseding import MOST_RESTARTS, Restart, superseded
from esmon.logs.tapes import Tapes
from esmon.logs.trace import Trace
from esmon.series import NOT_SINCE_START, WALL_CLOCK, Floats, Series
from esmon.vocabulary import role_of

_BURST = 4  # points; two or three at once may be a model and its averaged copies


class Timeline:
    """Files that share a clock: a run's event files, or one table."""

    def __init__(self, parts: list[Part], timed: bool, tapes: Tapes) -> None:
        self.abandoned = False  # a later job has started afresh in other files
        self.parts, self.clash = in_order(parts)
        self.names = {name: None for part in self.parts for name in part.tags}
        self._timed, self._tapes = timed, tapes
        self._traces: dict[str, Trace] = {}

    def series(self, name: str) -> Series:
        trace = self._trace(name)
        bursts = 0 if role_of(name).is_training else self._bursts(trace)
        per_batch = bursts > 1 or self._is_per_batch(trace)
        gone = superseded(trace, self.restarts, self._training, per_batch)
        if self.abandoned:
            gone = np.ones(len(trace), bool)
        doubt = "these look like a validation's batches" if bursts else self._doubt(trace)
        if gone is not None and gone[-1]:
            doubt = NOT_SINCE_START
        clock = WALL_CLOCK if self._timed else str(self.parts[0].contents.path)
        columns = trace.steps, trace.values, trace.times, trace.moments
        return Series(name, *columns, clock, gone, doubt, per_batch).descending_from(trace.lineage)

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
    def is_whole_job(self) -> bool:
        """Whether it holds training from its first steps, with validation."""
        training = self._training
        if not training or len(training) < 2 or not self._validation:
            return False
        first, second = training.steps[:2]
        return bool(first <= second - first)

    @property
    def modified(self) -> float:
        return max(part.contents.modified for part in self.parts)

    def values(self, name: str) -> Floats:
        """As logged, superseded or not."""
        return self._trace(name).values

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
            return NOT_SINCE_START
        if len(self.parts) == 1:
            return None
        if trace.before(Mark(None, 0, max(part.beginning.moment for part in self.parts))) == len(trace):
            return NOT_SINCE_START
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

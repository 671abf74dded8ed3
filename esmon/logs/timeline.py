"""Restarts: which points of a log a later start has superseded.

Steps fall for three reasons, and only the first is a restart:
- training goes back to a checkpoint, or to its beginning;
- a series is logged at the batch index, which returns to its start each epoch;
- an evaluation is made by itself, after training.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from esmon.logs.ledger import Contents
from esmon.logs.points import Column
from esmon.series import WALL_CLOCK, Flags, Floats, Ints, Series
from esmon.vocabulary import role_of

_STAMP = re.compile(r"tfevents\.(\d{9,11})\b")


@dataclass(frozen=True, eq=False)
class Part:
    """A file's share of a run."""

    contents: Contents
    tags: Mapping[str, str]  # the run's name for a series -> the file's

    @cached_property
    def opened(self) -> float:
        return opened_at(self.contents)


def opened_at(contents: Contents) -> float:
    """When an event file was begun: the second in its name, or else the time of its first point."""
    stamp = _STAMP.search(contents.path.name)
    return float(stamp[1]) if stamp else contents.first_time or 0.0


class Mark(NamedTuple):
    """An instant in a log."""

    part: Part
    position: int
    moment: float


class Restart(NamedTuple):
    step: int
    at: Mark
    from_scratch: bool
    reached: int | None  # about how far training had come; series beyond it are on another axis
    previous: Mark | None  # training's last point before it


class _Trace:
    """One series through all of a run's files, before any judgement."""

    def __init__(self, name: str, parts: list[Part], timed: bool) -> None:
        self.name = name
        self._parts = [part for part in parts if name in part.tags]
        pieces = [part.contents.column(part.tags[name]) for part in self._parts]
        if not timed:
            pieces = [_in_step_order(piece) for piece in pieces]
        self._starts = np.cumsum([0, *(len(piece.steps) for piece in pieces)]).tolist()
        self.steps: Ints = _joined([piece.steps for piece in pieces])
        self.values: Floats = _joined([piece.values for piece in pieces])
        self.times: Floats = _joined([piece.times for piece in pieces])
        self._positions: Ints = _joined([piece.positions for piece in pieces])
        self.moments: Floats = (
            _joined([_not_before(piece.times, part) for piece, part in zip(pieces, self._parts, strict=True)])
            if timed
            else self._positions.astype(float)
        )
        # Two points at one step may be a sanity check and the real thing; three never moved.
        if len(self) > 2 and self.steps[0] == self.steps[-1] and (self.steps == self.steps[0]).all():
            self.steps = _joined([np.arange(len(piece.steps)) for piece in pieces])

    def __len__(self) -> int:
        return len(self.steps)

    @cached_property
    def falls(self) -> list[int]:
        """Where the step goes back, or a new file repeats the step that the last one ended on."""
        lower = (np.flatnonzero(self.steps[1:] < self.steps[:-1]) + 1).tolist()
        return sorted({*lower, *(at for at in self._starts[1:-1] if self.steps[at] == self.steps[at - 1])})

    def opens_file(self, index: int) -> bool:
        return index in self._starts

    def mark(self, index: int) -> Mark:
        part = self._parts[int(np.searchsorted(self._starts, index, side="right")) - 1]
        return Mark(part, int(self._positions[index]), float(self.moments[index]))

    def before(self, mark: Mark) -> int:
        """How many points were logged before the mark."""
        total = 0
        for part, start, end in zip(self._parts, self._starts, self._starts[1:], strict=False):
            if part is mark.part:
                total += int(np.searchsorted(self._positions[start:end], mark.position))
            else:
                total += int(np.searchsorted(self.moments[start:end], mark.moment))
        return total


class Timeline:
    """Files that share a clock: a run's event files, oldest first, or one table."""

    def __init__(self, parts: list[Part], timed: bool) -> None:
        self.parts, self._timed = parts, timed
        self.names = {name: None for part in parts for name in part.tags}
        self._traces: dict[str, _Trace] = {}

    def series(self, name: str) -> Series:
        trace = self._trace(name)
        per_batch = self._is_per_batch(trace)
        superseded, strays = self._superseded(trace, per_batch)
        kept = np.flatnonzero(~superseded) if superseded is not None else range(len(trace))
        fresh = (
            len(kept) > 0 and not strays and all(trace.before(at) <= kept[-1] for at in self._latest_starts)
        )
        clock = WALL_CLOCK if self._timed else str(self.parts[0].contents.path)
        return Series(
            name, trace.steps, trace.values, trace.times, trace.moments, clock, superseded, fresh, per_batch
        )

    @cached_property
    def restarts(self) -> list[Restart]:
        training = self._training
        found = [self._restart(step, at, None) for step, at in self._markers()]
        if training and not self._is_per_batch(training):
            for fall in training.falls:
                at = training.mark(fall)
                if training.opens_file(fall) and at.part is not training.mark(fall - 1).part:
                    at = Mark(
                        at.part, 0, max(at.part.opened, min(at.moment, at.part.contents.first_time or 0))
                    )
                if not any(training.before(marked.at) == fall for marked in found[: self._marker_count]):
                    found.append(self._restart(int(training.steps[fall]), at, fall))
        return sorted(found, key=lambda restart: restart.at.moment)

    def _trace(self, name: str) -> _Trace:
        if name not in self._traces:
            self._traces[name] = _Trace(name, self.parts, self._timed)
        return self._traces[name]

    def _size(self, name: str) -> int:
        return sum(part.contents.counts[part.tags[name]] for part in self.parts if name in part.tags)

    @cached_property
    def _training(self) -> _Trace | None:
        """The series that best shows where training is: its most often logged loss."""
        names = [name for name in self.names if role_of(name).is_training and role_of(name).kind != "other"]
        losses = [name for name in names if role_of(name).kind == "loss"]
        return self._trace(max(losses or names, key=self._size)) if names else None

    @cached_property
    def _validation(self) -> _Trace | None:
        """The series that best shows where validation is: the one that most rarely falls, by name."""
        names = [name for name in self.names if role_of(name).split in ("val", "test") and role_of(name).mode]
        plainest = sorted(
            names, key=lambda name: (role_of(name).split != "val", len(role_of(name).qualifiers))
        )
        return self._trace(plainest[0]) if names else None

    @cached_property
    def _marker_count(self) -> int:
        return sum(len(part.contents.starts) for part in self.parts)

    def _markers(self) -> Iterator[tuple[int, Mark]]:
        for part in self.parts:
            for start in part.contents.starts:
                yield start.step, Mark(part, start.position, max(start.time, part.opened))

    @cached_property
    def _latest_starts(self) -> list[Mark]:
        """The newest file's beginning and the last restart. No evaluation before either may be acted on."""
        newest = self.parts[-1]
        began = max(newest.opened, newest.contents.first_time or 0) if len(self.parts) > 1 else 0
        return [Mark(newest, 0, began), *(restart.at for restart in self.restarts[-1:])]

    def _restart(self, step: int, at: Mark, fall: int | None) -> Restart:
        training = self._training
        done = fall or (training.before(at) if training else 0)
        if not training or not done:
            return Restart(step, at, step <= 0, None, None)
        steps = training.steps
        # A first point one logging interval from zero is a beginning too, if the interval has changed.
        interval = int(steps[done + 1] - step) if fall and done + 1 < len(steps) else 0
        from_scratch = step <= steps[0] or (steps[0] > 0 and step <= interval)
        reached = steps[done - 1] + 2 * (steps[done - 1] - steps[done - 2] if done > 1 else steps[0] + 1)
        return Restart(
            step, at, bool(from_scratch), int(max(reached, steps[done - 1])), training.mark(done - 1)
        )

    def _is_per_batch(self, trace: _Trace) -> bool:
        """Whether the series returns to its start while the other half of the loop carries on."""
        is_training = role_of(trace.name).is_training
        other = self._validation if is_training else self._training
        if not trace.falls or not other:
            return False
        returns = 0
        for fall in trace.falls[:50]:
            if trace.steps[fall] <= trace.steps[0] and not trace.opens_file(fall):
                since = max(other.before(trace.mark(fall - 1)), 1)
                until = other.before(trace.mark(fall)) + 1
                returns += (
                    until <= len(other)
                    and until > 1
                    and bool((np.diff(other.steps[since - 1 : until]) > 0).all())
                )
        return returns >= (1 if is_training else 2)

    def _superseded(self, trace: _Trace, per_batch: bool) -> tuple[Flags | None, bool]:
        """Which points no longer count, and whether the series ends in evaluations made after training."""
        is_training = role_of(trace.name).is_training
        steps = trace.steps
        if not self.restarts and (
            per_batch or not trace.falls if is_training else (steps[1:] > steps[:-1]).all()
        ):
            return None, False

        gone = np.zeros(len(trace), bool)
        ends_in_strays = False
        if not is_training and not per_batch:
            gone = self._strays(trace)
            ends_in_strays = bool(gone[-1])
        if not per_batch:
            kept = np.flatnonzero(~gone)
            if is_training:  # many points at one step are batches of an epoch, and all count
                floor = np.full(len(trace) + 1, np.iinfo(np.int64).max)
                floor[trace.falls] = steps[trace.falls]
            else:
                floor = np.append(steps[kept], np.iinfo(np.int64).max)
            gone[kept] = steps[kept] >= np.minimum.accumulate(floor[::-1])[::-1][1:]
        for restart in self.restarts:
            older = self._older(trace, restart)
            if restart.from_scratch:
                gone[:older] = True
            elif older and not per_batch and (restart.reached is None or steps[older - 1] <= restart.reached):
                gone[:older] |= steps[:older] >= restart.step
        return (gone if gone.any() else None), ends_in_strays

    def _older(self, trace: _Trace, restart: Restart) -> int:
        """How many points came before the restart. A new start may evaluate before it logs any training."""
        older = trace.before(restart.at)
        since = trace.before(restart.previous) if restart.previous else older
        return next((fall for fall in trace.falls if since <= fall < older), older)

    def _strays(self, trace: _Trace) -> Flags:
        """Evaluations at or before a step already evaluated, which no training went back for."""
        training, steps = self._training, trace.steps
        strays = np.zeros(len(trace), bool)
        if not training:
            return strays
        restarted = [trace.before(restart.at) for restart in self.restarts]
        for (
            fall
        ) in trace.falls:  # made by hand between two spells of training, which went on from where it was
            resumes = np.flatnonzero(steps[fall : fall + 4] > steps[fall - 1])
            if (
                len(resumes)
                and steps[fall] < steps[fall - 1]
                and not any(abs(at - fall) <= 1 for at in restarted)
            ):
                strays[fall : fall + resumes[0]] = True

        last = training.mark(len(training) - 1)
        first_after = max(trace.before(last._replace(position=last.position + 1)), 1)
        since_restart = max(restarted, default=0)
        repeats_often = (np.diff(steps[since_restart + 1 : first_after]) == 0).any()
        reached = None if first_after <= since_restart else steps[first_after - 1]
        for at in range(first_after, len(trace)):
            is_repeat = steps[at] == reached and repeats_often and not trace.opens_file(at)
            if reached is not None and steps[at] <= reached and not is_repeat:
                strays[at] = True
            else:
                reached = steps[at]
        return strays


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _not_before(times: Floats, part: Part) -> Floats:
    """Some writers are told the times. A file's points still come after it was begun."""
    early = part.opened - (part.contents.first_time or part.opened)
    return times + early if early > 0 else times


def _in_step_order(column: Column) -> Column:
    """Undo a spreadsheet's sorting: steps that fall all the time, yet never repeat, are no restarts."""
    steps = column.steps
    falls = np.count_nonzero(steps[1:] < steps[:-1])
    if falls < max(2, len(steps) // 4) or len(np.unique(steps)) < len(steps):
        return column
    order = np.argsort(steps)
    return Column(steps[order], column.values[order], column.times[order], column.positions)

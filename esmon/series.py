"""Runs and their series, as numpy columns. Nothing here changes once it is made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from esmon.lineage import Lineage
from esmon.settings import Mode

type Ints = NDArray[np.int64]
type Wholes = NDArray[np.signedinteger[Any]]  # 32 bits wide where that will do
type Floats = NDArray[np.floating[Any]]
type Flags = NDArray[np.bool_]
WALL_CLOCK = "wall"
NOT_SINCE_START = "no evaluation since the job last started"  # the commonest doubt


@dataclass(frozen=True, eq=False)
class Series:
    """Every point logged under one name, in the order it was logged."""

    name: str
    steps: Ints
    values: Floats  # as logged: float32 from most event files
    times: Floats  # seconds on the job's clock; NaN where the log has none
    moments: Floats | Wholes  # when each was logged: the time in event files, the row in a table
    clock: str = ""  # moments compare only between series with the same clock
    superseded: Flags | None = None  # None when every point is current
    doubt: str | None = None  # why the last current point may not speak for the job that is running now
    per_batch: bool = False  # a point for each batch, where the step tells nothing of training's progress
    _lineage: Lineage | None = field(default=None, init=False)  # so that `replace` leaves it behind

    @classmethod
    def of(cls, name: str, steps: Sequence[int] | Ints, values: Sequence[float] | Floats) -> Series:
        """A series that has no wall times and never restarted."""
        axis = np.asarray(steps, dtype=np.int64)
        return cls(name, axis, np.asarray(values) * 1.0, np.full(len(axis), np.nan), axis.astype(float))

    @property
    def current(self) -> Series:
        """The points that no restart has superseded: the only ones that may be judged."""
        return self if self.superseded is None else self._kept

    def descending_from(self, lineage: Lineage | None) -> Series:
        """For whoever has just made it, and knows that it begins with the points of earlier versions."""
        object.__setattr__(self, "_lineage", lineage)
        return self

    def reduced(self, how: np.ufunc, edges: Ints) -> Floats:
        """The values' sum, maximum or the like between each two edges, which rise from 0."""
        if self._lineage:
            return self._lineage.reduced(how, self.values, edges)
        return how.reduceat(self.values[: edges[-1]], edges[:-1])

    @cached_property
    def _kept(self) -> Series:
        assert self.superseded is not None
        lineage = self._lineage
        columns = self.steps, self.values, self.times, self.moments
        (steps, values, times, moments), own = (lineage or Lineage()).without(columns, self.superseded)
        kept = replace(self, steps=steps, values=values, times=times, moments=moments, superseded=None)
        return kept.descending_from(lineage and own)

    def __len__(self) -> int:
        return len(self.steps)


@dataclass(frozen=True, eq=False)
class Run:
    """One training job's log."""

    name: str  # readable, and unique among the runs read together
    path: Path  # its folder, or its file where several runs share a folder
    series: Mapping[str, Series]  # may build a series when it is first asked for, so ask for few
    points: int
    progress: int = 0  # the points that show training going on: not test scores or closing summaries
    restarts: tuple[int, ...] = ()  # the steps from which training started again
    hyperparameters: Mapping[str, str | float | bool] = field(default_factory=dict)
    planned_steps: int | None = None  # where the log says how long the job means to run
    planned_metric: str | None = None  # and by which metric the job picks its best
    planned_mode: Mode | None = None
    restores_itself: bool = False  # the framework loads its best weights at the end
    files: tuple[Path, ...] = ()
    modified: float | None = None  # the file system's time of the last write; for display only
    problems: tuple[Problem, ...] = ()  # between its files

    def current(self, name: str | None) -> Series | None:
        """The current points of a series, if it is there and has any."""
        return (self.series[name].current or None) if name and name in self.series else None


class Problem(NamedTuple):
    """Something wrong with one file."""

    path: Path
    message: str

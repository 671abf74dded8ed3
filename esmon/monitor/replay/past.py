"""A finished log as it stood at any earlier time, with the points that a later restart took back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from esmon.judge.verdict import Verdict
from esmon.monitor.uptime import pacemaker, uptime
from esmon.series import NOT_SINCE_START, Flags, Floats, Run, Series


@dataclass(frozen=True)
class _Restart:
    time: float
    step: int
    from_scratch: bool


class Past:
    """Times are seconds of running or, where the log has no times, the order of its rows."""

    def __init__(self, run: Run, verdict: Verdict) -> None:
        """`verdict`, of the whole run, tells which of its series are which."""
        self.run = run
        self._pace = pacemaker(run, verdict)
        self._uptime = uptime(run, verdict)
        self._training = run.series.get(verdict.training_loss or "")
        losses = verdict.training_loss, verdict.validation_loss
        self._companions = set(filter(None, (*losses, verdict.validation_score, verdict.learning_rate)))
        self.timed = self._uptime is not None
        self.times = {name: self._times_of(series) for name, series in run.series.items() if len(series)}
        self.length = max((float(times[-1]) for times in self.times.values()), default=0.0)
        self._given_up: dict[str, Floats] = {}

    def counts(self, time: float) -> dict[str, int]:
        """How many points each series had."""
        counts = {name: int(times.searchsorted(time, side="right")) for name, times in self.times.items()}
        return {name: count for name, count in counts.items() if count}

    def at(self, time: float) -> Run:
        if time >= self.length:
            return replace(self.run, modified=None)
        counts = self.counts(time)
        return replace(
            self.run,
            series=_SeriesAt(self, counts, time),
            points=sum(counts.values()),
            progress=sum(counts.values()),
            restarts=tuple(restart.step for restart in self._restarts if restart.time <= time),
            planned_metric=self.run.planned_metric if self.run.planned_metric in counts else None,
            modified=None,
        )

    def settled(self, name: str) -> Floats:
        """The time of each of the series' points, or of the last that was logged along with it."""
        steps, times = self.run.series[name].steps, self.times[name]
        settled, following = times, np.append(times[1:], np.inf)
        for other in self._companions & self.times.keys():
            after = self.times[other].searchsorted(times, side="right").clip(0, len(self.times[other]) - 1)
            along = (self.run.series[other].steps[after] == steps) & (self.times[other][after] < following)
            settled = np.where(along, np.maximum(settled, self.times[other][after]), settled)
        return settled

    def series_at(self, name: str, count: int, time: float) -> Series:
        whole = self.run.series[name]
        gone = self._when_given_up(whole)[:count] <= time if whole.superseded is not None else None
        last = self.times[name][count - 1]
        is_stale = any(last < restart.time <= time for restart in self._restarts)
        return replace(
            whole,
            steps=whole.steps[:count],
            values=whole.values[:count],
            times=whole.times[:count],
            moments=whole.moments[:count],
            superseded=gone if gone is not None and gone.any() else None,
            doubt=NOT_SINCE_START if is_stale or (gone is not None and gone[-1]) else None,
        )

    def _times_of(self, series: Series) -> Floats:
        pace = self._pace or series
        times = self._uptime.of(series) if self._uptime else None
        if times is None and not self._uptime and series.clock == pace.clock:
            times = series.moments - pace.moments[0] + 1
        if times is None:  # from another file, with a clock of its own: it keeps step with the others
            reached = np.maximum.accumulate(pace.steps).searchsorted(series.steps)
            times = self._times_of(pace)[reached.clip(0, len(pace) - 1)]
        return np.maximum.accumulate(times).clip(0)

    @cached_property
    def _restarts(self) -> list[_Restart]:
        if not (training := self._training) or training.per_batch or not self.run.restarts:
            return []
        steps, times = training.steps, self.times[training.name]
        falls = np.flatnonzero(steps[1:] <= steps[:-1]) + 1
        falls = falls[(steps[falls] < steps[falls - 1]) | np.isin(steps[falls], self.run.restarts)]
        if training.superseded is not None:
            falls = falls[training.superseded[falls - 1]]
        return [_Restart(float(times[at]), int(steps[at]), steps[at] <= steps[0]) for at in falls]

    def _when_given_up(self, series: Series) -> Floats:
        """The time at which each point was superseded; infinity if it stood until the log's end."""
        if series.name in self._given_up:
            return self._given_up[series.name]
        assert series.superseded is not None
        steps, times = series.steps, self.times[series.name]
        when, strays = np.full(len(series), np.inf), self._strays(series)
        when[strays] = times[strays]
        # Each cut takes the points before it that are at or past its step, of those that did not last.
        cuts = [
            (int(times.searchsorted(r.time)), r.time, -np.inf if r.from_scratch else r.step)
            for r in self._restarts
        ]
        if series is not self._training:
            kept = np.flatnonzero(~strays)
            cuts += [(at, times[at], steps[at]) for at in kept[1:][np.diff(steps[kept]) <= 0].tolist()]
        doomed = np.flatnonzero(series.superseded & ~strays).tolist()[::-1]
        standing: list[int] = []
        for before, time, step in sorted(cuts):
            while doomed and doomed[-1] < before:
                standing.append(doomed.pop())
            while standing and steps[standing[-1]] >= step:
                when[standing.pop()] = time
        self._given_up[series.name] = when
        return when

    def _strays(self, series: Series) -> Flags:
        """Evaluations of a step already passed, which no training went back for: they never counted."""
        strays = np.zeros(len(series), bool)
        if self._training and series is not self._training and series.superseded is not None:
            starts = self.times[series.name].searchsorted([restart.time for restart in self._restarts])
            for spell in np.split(np.arange(len(series)), starts):
                steps = series.steps[spell]
                strays[spell[1:]] = steps[1:] <= np.maximum.accumulate(steps)[:-1]
            strays &= series.superseded
        return strays


class _SeriesAt(Mapping[str, Series]):
    """Cuts a series only when it is asked for."""

    def __init__(self, past: Past, counts: dict[str, int], time: float) -> None:
        self._past, self._counts, self._time = past, counts, time
        self._cut: dict[str, Series] = {}

    def __getitem__(self, name: str) -> Series:
        if name not in self._cut:
            self._cut[name] = self._past.series_at(name, self._counts[name], self._time)
        return self._cut[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)

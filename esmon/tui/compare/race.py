"""Runs on one axis, ranked by the best that each had reached at the same point of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from esmon.monitor.snapshot import RunSnapshot
from esmon.series import Floats, Ints, Series
from esmon.settings import Mode
from esmon.tui.facts import mode_of, seconds_of, setting

LONGEST_SETTING = 12  # characters; longer values are paths and names, and come last


@dataclass(frozen=True, eq=False)
class Entrant:
    run: RunSnapshot
    number: int  # its place among the runs as they were given, which fixes its colour and letter
    series: Series
    x: Ints | Floats

    def by_time(self) -> Entrant | None:
        """None if its log has no times."""
        seconds = seconds_of(self.run, self.series)
        return None if seconds is None else replace(self, x=seconds)

    def best(self, mode: Mode | None, until: float = np.inf) -> int | None:
        """The index of its best point up to there; of its latest, if neither direction is better."""
        counted = np.flatnonzero((self.x <= until) & np.isfinite(self.series.values))
        if not len(counted):
            return None
        values = self.series.values[counted]
        return int(counted[-1 if mode is None else values.argmin() if mode == "min" else values.argmax()])


class Race:
    def __init__(self, runs: Sequence[RunSnapshot], name: str, by_time: bool) -> None:
        self.entrants: list[Entrant] = []
        self.absent: list[RunSnapshot] = []
        for number, run in enumerate(runs):
            if name in run.run.series and (series := run.run.series[name].current):
                self.entrants.append(Entrant(run, number, series, series.steps))
            else:
                self.absent.append(run)
        timed = list(filter(None, map(Entrant.by_time, self.entrants))) if by_time else []
        self.by_time = 0 < len(timed) == len(self.entrants)
        if self.by_time:
            self.entrants = timed
        self.mode = next(filter(None, (mode_of(entrant.run, name) for entrant in self.entrants)), None)

    @property
    def span(self) -> tuple[float, float]:
        low, high = min(float(e.x.min()) for e in self.entrants), max(float(e.x.max()) for e in self.entrants)
        return low, max(high, low + 1)

    @property
    def common(self) -> float:
        """The furthest that every run has come, bar those that blew up or ended before another began."""
        sound = [each for each in self.entrants if np.isfinite(each.series.values[-1])] or self.entrants
        begun = max(float(entrant.x.min()) for entrant in sound)
        return min(end for entrant in sound if (end := float(entrant.x.max())) >= begun)

    def ranked(self, until: float) -> list[tuple[Entrant, int | None]]:
        """Each run with the index of its best point by then, the best first."""
        sign = {"min": 1, "max": -1, None: 0}[self.mode]

        def rank(found: tuple[Entrant, int | None]) -> float:
            entrant, at = found
            return np.inf if at is None else sign * float(entrant.series.values[at])

        return sorted(((entrant, entrant.best(self.mode, until)) for entrant in self.entrants), key=rank)

    def differences(self) -> dict[str, dict[int, str]]:
        """The hyper-parameters that are not the same in all runs, by name and run. This reads files."""
        given = {entrant.number: entrant.run.run.hyperparameters for entrant in self.entrants}
        names = dict.fromkeys(name for settings in given.values() for name in settings)
        values = {
            name: {number: setting(own[name]) if name in own else "" for number, own in given.items()}
            for name in names
            if len({own.get(name) for own in given.values() if own}) > 1
        }
        order = sorted(values, key=lambda name: max(map(len, values[name].values())) > LONGEST_SETTING)
        return {name: values[name] for name in order}

"""Runs on one axis, ranked by the best that each had reached at the same point of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from esmon.monitor.snapshot import RunSnapshot
from esmon.series import Floats, Ints, Series
from esmon.settings import Mode
from esmon.tui.facts import mode_of, seconds_of, setting


@dataclass(frozen=True, eq=False)
class Entrant:
    run: RunSnapshot
    number: int  # its place among the runs as they were given, which fixes its colour and letter
    series: Series
    x: Ints | Floats

    def best(self, mode: Mode | None, until: float = np.inf) -> int | None:
        """The index of its best point up to there; of its latest, if neither direction is better."""
        counted = np.flatnonzero((self.x <= until) & np.isfinite(self.series.values))
        if not len(counted):
            return None
        values = self.series.values[counted]
        return int(counted[-1 if mode is None else values.argmin() if mode == "min" else values.argmax()])


class Race:
    def __init__(self, runs: Sequence[RunSnapshot], name: str, by_time: bool) -> None:
        having = {
            n: run for n, run in enumerate(runs) if name in run.run.series and run.run.series[name].current
        }
        series = {n: run.run.series[name].current for n, run in having.items()}
        seconds = {n: seconds_of(run, series[n]) for n, run in having.items()} if by_time else {}
        self.by_time = bool(seconds) and all(each is not None for each in seconds.values())
        self.entrants = [
            Entrant(
                run, n, series[n], x if self.by_time and (x := seconds[n]) is not None else series[n].steps
            )
            for n, run in having.items()
        ]
        self.absent = [run for n, run in enumerate(runs) if n not in having]
        self.mode = next(filter(None, (mode_of(run, name) for run in having.values())), None)

    @property
    def span(self) -> tuple[float, float]:
        low, high = min(float(e.x.min()) for e in self.entrants), max(float(e.x.max()) for e in self.entrants)
        return low, max(high, low + 1)

    @property
    def common(self) -> float:
        """The furthest that every run has come, bar those that blew up or ended before another began."""
        sound = [
            entrant for entrant in self.entrants if np.isfinite(entrant.series.values[-1])
        ] or self.entrants
        begun = max(float(entrant.x.min()) for entrant in sound)
        return min(end for entrant in sound if (end := float(entrant.x.max())) >= begun)

    def ranked(self, until: float) -> list[tuple[Entrant, int | None]]:
        """Each run with the index of its best point by then, the best first."""
        found = [(entrant, entrant.best(self.mode, until)) for entrant in self.entrants]
        sign = {"min": 1, "max": -1, None: 0}[self.mode]
        return sorted(
            found,
            key=lambda pair: np.inf if pair[1] is None else sign * float(pair[0].series.values[pair[1]]),
        )

    def differences(self) -> dict[str, dict[int, str]]:
        """The hyper-parameters that are not the same in all runs, by name and run. This reads files."""
        given = {entrant.number: entrant.run.run.hyperparameters for entrant in self.entrants}
        names = dict.fromkeys(name for settings in given.values() for name in settings)
        values = {
            name: {n: setting(s[name]) if name in s else "" for n, s in given.items()} for name in names
        }
        differing = [name for name in names if len({s.get(name) for s in given.values() if s}) > 1]
        # Short values are the settings of a sweep; long ones are paths and names.
        return {
            name: values[name]
            for name in sorted(differing, key=lambda n: max(map(len, values[n].values())) > 12)
        }

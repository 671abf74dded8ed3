"""A race, drawn: the chart, and the ranking under it."""

from dataclasses import dataclass, replace
from string import ascii_uppercase

import numpy as np
from rich.segment import Segment
from rich.style import Style

from esmon.monitor.snapshot import RunSnapshot
from esmon.report.text import count, duration, number
from esmon.series import Floats
from esmon.settings import Mode
from esmon.tui.chart.plot import Curve, Mark, Plot, Upright, draw
from esmon.tui.chart.scale import Scale
from esmon.tui.chart.thinning import extent, smoothed
from esmon.tui.compare.race import Entrant, Race
from esmon.tui.line import Line, filled, join, shorten, spread, tabulate, text
from esmon.tui.look import ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, SECOND, SELECTED, THIRD, WARNING
from esmon.tui.run.figures import value_scale
from esmon.tui.run.lens import Lens

COLOURS = (ACCENT, SECOND, WARNING, GOOD, THIRD, BAD)  # as many curves as can be told apart


@dataclass(frozen=True)
class Comparison:
    runs: tuple[RunSnapshot, ...]
    name: str
    lens: Lens
    line: float | None  # where along the axis they are ranked, from 0 to 1; None: as far as all have come
    left_out: int = 0  # runs in the table that were too many to take part

    def draw(self, width: int, height: int) -> list[Line]:
        race = Race(self.runs, self.name, self.lens.by_time)
        if not race.entrants:
            return [text(f"None of these runs has logged {self.name}. Press v for another series.", DIM)]
        low, high = race.span
        until = race.common if self.line is None else low + (high - low) * self.line
        ranked = race.ranked(until)
        # The leaders are drawn. They keep their colours as the ranking changes.
        drawn = sorted((entrant for entrant, _ in ranked[: len(COLOURS)]), key=lambda e: e.number)
        signs = dict(zip(drawn, map(Segment, ascii_uppercase, COLOURS, strict=False), strict=False))
        looks = {entrant: signs[entrant] for entrant, _ in ranked if entrant in signs}
        listed = max(height * 2 // 5, 1)
        table = self._ranking(race, ranked[:listed], until, looks, width)
        remarks = [f"{len(ranked) - listed:,} more"] if len(ranked) > listed else []
        if race.absent:
            remarks.append(f"no {self.name} in {', '.join(run.run.name for run in race.absent[:20])}")
        if remarks:
            table.append(text("; ".join(remarks), DIM))
        rows = height - 1 - len(table)
        plot = self._plot(race, looks, until)
        return [self._caption(race, plot, width), *filled(draw(plot, width, rows), rows), *table]

    def _caption(self, race: Race, plot: Plot, width: int) -> Line:
        direction = {"min": "lower is better", "max": "higher is better", None: "not ranked"}[race.mode]
        along = "by time, without downtime" if race.by_time else "by step"
        if self.lens.by_time and not race.by_time:
            along += ": not every log has times"
        runs = count(len(race.entrants), "run")
        if self.left_out:
            runs = f"the first {len(self.runs):,} of {len(self.runs) + self.left_out:,} runs"
        words = [runs, direction, along]
        lens = filter(None, ("log scale" if plot.y.log else "", self.lens.smoothing_label))
        left = [*text(f"{self.name}  ", BOLD), *join([text(word) for word in words], " · ")]
        return spread(left, text(" " + " · ".join(lens), DIM), width)

    def _plot(self, race: Race, looks: dict[Entrant, Segment], until: float) -> Plot:
        curves, marks = [], []
        for entrant, (letter, style, _) in looks.items():
            # A run that ends in NaN is drawn up to there, and its row in the ranking says so.
            for last in np.flatnonzero(np.isfinite(entrant.series.values))[-1:]:
                sound = slice(last + 1)
                x, values = smoothed(entrant.x[sound], entrant.series.values[sound], self.lens.share)
                curves.append(Curve(x, values, style or PLAIN))
                marks.append(Mark(float(x[-1]), float(values[-1]), letter, (style or PLAIN) + SELECTED))
        y = value_scale(_in_view(curves, race.mode), race.mode == "min", self.lens.log)
        marks = [replace(mark, y=min(max(mark.y, y.low), y.high)) for mark in marks]
        end = max(until, *(float(entrant.x.max()) for entrant in looks))
        along, line = Scale.over(race.span[0], end), Upright(until, BOLD)
        return Plot(along, y, curves[::-1], marks[::-1], [line], in_seconds=race.by_time)

    def _ranking(
        self,
        race: Race,
        ranked: list[tuple[Entrant, int | None]],
        until: float,
        looks: dict[Entrant, Segment],
        width: int,
    ) -> list[Line]:
        def along(x: float) -> str:
            return duration(max(x, 0)) if race.by_time else f"{x:,.0f}"

        def point(entrant: Entrant, at: int | None, style: Style) -> Line:
            if at is None:
                return text("none yet", DIM)
            return [*text(number(entrant.series.values[at]), style), *text(f" @ {along(entrant.x[at])}", DIM)]

        differences = race.differences()
        word = "BEST" if race.mode else "LATEST"
        titles = ["", "RUN", f"┆ {word} BY {along(until)}", f"{word} OF ALL", *differences, ""]
        rows = [[text(title, DIM + BOLD) for title in titles]]
        for place, (entrant, at) in enumerate(ranked, start=1):
            look = looks.get(entrant, Segment(" ", PLAIN))
            name = shorten(entrant.run.run.name, max(width // 4, 8))
            leads = place == 1 and race.mode is not None
            rows.append(
                [
                    text(f"{place:>2}" if race.mode else "", DIM),
                    text(f"{look.text} {name}", (look.style or PLAIN) + BOLD),
                    [*text("  "), *point(entrant, at, GOOD + BOLD if leads else PLAIN)],
                    [*point(entrant, entrant.best(race.mode), PLAIN), *_fate(entrant, until)],
                    *(text(shorten(values[entrant.number], 24)) for values in differences.values()),
                    [],
                ]
            )
        return tabulate(rows, most=width // 2)


def _in_view(curves: list[Curve], mode: Mode | None) -> list[Floats]:
    """The values that must be on the chart, and those that may: one run that blew up must not flatten all."""
    extents = np.array([extent(curve.y) for curve in curves], dtype=float).reshape(-1, 2)
    if mode is None or not len(extents):
        return [extents.ravel()]
    sign = 1 if mode == "min" else -1
    best, worst = np.sort(extents * sign).T
    usual_worst = np.sort(worst)[(len(worst) - 1) // 2]
    return [sign * np.array([best.min(), usual_worst]), *(np.array([sign * each]) for each in worst)]


def _fate(entrant: Entrant, until: float) -> Line:
    if not np.isfinite(latest := entrant.series.values[-1]):
        return text(f" then {number(latest)}", BAD)
    return text(" (ended sooner)", DIM) if entrant.x.max() < until else []

"""From a run to its charts: which series go together, and on what scales."""

import math
from dataclasses import dataclass

import numpy as np
from rich.segment import Segment

from esmon.monitor.snapshot import RunSnapshot
from esmon.report.text import duration, number
from esmon.series import Floats, Ints, Series
from esmon.tui.chart.plot import Curve, Mark, Plot, Upright, draw
from esmon.tui.chart.scale import Scale
from esmon.tui.chart.thinning import extent, smoothed, within
from esmon.tui.facts import main_name, mode_of
from esmon.tui.line import Line, filled, flow, text
from esmon.tui.look import ACCENT, BOLD, DIM, PLAIN, SECOND, THIRD
from esmon.tui.run.axis import Axis
from esmon.tui.run.lens import Lens
from esmon.tui.run.marking import mark
from esmon.vocabulary import role_of

LOG_FROM = 3  # a loss that spans this factor hides its ending on a linear scale


@dataclass(frozen=True)
class Figure:
    plot: Plot
    legend: list[Line]  # an entry for each curve

    def draw(self, width: int, height: int) -> list[Line]:
        legend = flow(self.legend, width)[: max(height // 4, 1)]
        return filled(legend + draw(self.plot, width, height - len(legend)), height)


def shown_name(run: RunSnapshot, lens: Lens) -> str | None:
    return lens.series if lens.series in run.run.series else main_name(run)


class Figures:
    """A run's charts, the main one first. They share their x axis and their cursor."""

    def __init__(self, run: RunSnapshot, main: Series, lens: Lens, most: int) -> None:
        self._run, self._lens = run, lens
        self.axis = Axis.of(run, main, lens.by_time)
        self._marking = mark(run, self.axis)
        self.key = self._marking.key
        self._cursor: float | None = None
        if lens.cursor is not None and (current := main.current):
            at, along = min(lens.cursor, len(current) - 1), self.axis.points(current)
            self._cursor = None if along is None else float(along[at])
            when = f", {duration(self._cursor)} in" if self.axis.by_time and self._cursor else ""
            self.key.insert(0, text(f"│ step {current.steps[at]:,}{when}", BOLD))
        groups = self._groups(main)[:most]
        spans = [self.axis.points(series) for group in groups for series in group]
        ends = [float(end) for x in spans if x is not None for end in (x.min(), x.max())]
        ends += [upright.x for upright in self._marking.uprights]
        self.x = lens.window(min(ends), max(*ends, min(ends) + 1), self._cursor)
        self.all = [self._figure(group, is_main=group is groups[0]) for group in groups]

    def _groups(self, main: Series) -> list[list[Series]]:
        """The main series, the losses, the score and the rate: each beside its training twin, and once."""
        verdict, all_series = self._run.verdict, self._run.run.series
        losses = [verdict.validation_loss, verdict.training_loss]
        judged = verdict.metric.name if verdict.metric else None
        first = [main.name, verdict.training_loss if main.name == losses[0] else self._twin(main.name)]
        score = verdict.validation_score
        seen: set[str] = set()
        groups = []
        for names in (first, losses, [judged or score], [score, self._twin(score)], [verdict.learning_rate]):
            wanted = [all_series[n] for n in names if n is not None and n in all_series and n not in seen]
            if group := [series for series in wanted if series and self.axis.points(series) is not None]:
                seen.update(series.name for series in group)
                groups.append(group)
        return groups

    def _twin(self, name: str | None) -> str | None:
        """The same measure, taken on the training set."""
        role = role_of(name or "")
        if role.split != "val" or not role.word:
            return None
        twins = (role._replace(split="train"), role._replace(split=None))
        return next((other for other in self._run.run.series if role_of(other) in twins), None)

    def _figure(self, group: list[Series], is_main: bool) -> Figure:
        """The first of `group` is drawn in front, and the second dotted."""
        is_rate = group[0].name == self._run.verdict.learning_rate
        styles = (ACCENT + BOLD if is_main else THIRD if is_rate else ACCENT, SECOND)
        curves = [
            Curve(*self._in_view(series.current), style, dotted)
            for series, style, dotted in zip(group, styles, (False, True), strict=False)
        ]
        # The whole log goes behind: what the current points do not cover is what was superseded.
        behind = [Curve(*self._in_view(s), DIM, dotted=True) for s in group if s.superseded is not None]
        metric, marking = self._run.verdict.metric, self._marking
        is_judged = bool(metric and metric.name == group[0].name)
        marks = [mark for mark in marking.marks if is_judged and mark.x in self.x]
        levels = marking.levels if is_judged else []
        needed = [mark.y for mark in marks] + [level.y for level in levels if level.x <= self.x.high]
        y = value_scale(
            [np.append(extent(curves[0].y) or (), needed), *(curve.y for curve in curves[1:] + behind)],
            mode_of(self._run, group[0].name) == "min",
            self._lens.log if is_main else None,
        )
        legend, uprights = [], list(marking.uprights)
        for series, curve in zip(group, curves, strict=True):
            value = self._reading(series.current)
            sample = Segment("⠂⠂ " if curve.dotted else "⠒⠒ ", curve.style)
            legend.append([sample, *text(series.name, curve.style), *self._value(value, y)])
            if self._cursor is not None and value is not None and not curve.dotted:
                marks.insert(0, Mark(self._cursor, value, "●", BOLD))
        if self._cursor is not None:
            uprights.append(Upright(self._cursor, DIM, "│", "│"))
        if y.log:
            legend.append(text("log", DIM))
        stretches = marking.stretches if is_judged else []
        plot = Plot(self.x, y, behind + curves[::-1], marks, uprights, stretches, levels, self.axis.by_time)
        return Figure(plot, legend)

    def _in_view(self, series: Series) -> tuple[Ints | Floats, Floats]:
        x = self.axis.points(series)
        if x is None or not len(series):
            return np.empty(0), np.empty(0)
        return within(*smoothed(x, series.values, self._lens.share), self.x.low, self.x.high)

    def _reading(self, series: Series) -> float | None:
        """As logged: the latest value, or the latest at the cursor."""
        x = self.axis.points(series)
        if self._cursor is None or x is None:
            return float(series.values[-1]) if series else None
        if series.name == self.axis.main.name and self._lens.cursor is not None:
            return float(series.values[min(self._lens.cursor, len(series) - 1)])
        before = np.count_nonzero(x <= self._cursor)
        return float(series.values[before - 1]) if before else None

    def _value(self, value: float | None, y: Scale) -> Line:
        """A curve that has left the chart must not seem to have ended."""
        if value is None:
            return []
        outside = " (below)" if value < y.low else " (above)" if value > y.high else ""
        is_exact = not (self._lens.smoothing or self._lens.zoom)
        return [Segment(f" {number(value)}", PLAIN), Segment(outside * is_exact, DIM)]


def value_scale(curves: list[Floats], falls: bool, log: bool | None = None) -> Scale:
    """All of the first curve, and as much of the rest as does not flatten that."""
    if log and any((values > 0).any() for values in curves):
        curves = [values[values > 0] for values in curves]
    if not (ranges := [found for values in curves if (found := extent(values))]):
        return Scale(0, 1)
    low, high = ranges[0]
    if log is None:
        log = falls and high / LOG_FROM > low
    if log := log and low > 0:
        reach = max(high / low, LOG_FROM)
        floor, ceiling = low / reach, high * reach
    else:
        reach = (high - low) * 2 or math.inf
        floor, ceiling = low - reach, high + reach
    near = [(least, most) for least, most in ranges if least <= ceiling and most >= floor]
    lows, highs = zip(*near, strict=True)
    return Scale.over(max(min(lows), floor), min(max(highs), ceiling), log)

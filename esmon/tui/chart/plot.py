"""What a chart shows, and drawing it at a given size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rich.style import Style

from esmon.series import Floats, Ints
from esmon.tui.chart.canvas import ACROSS, DOWN, Canvas, Dots
from esmon.tui.chart.scale import Scale
from esmon.tui.chart.thinning import split_at, sweeps, thin
from esmon.tui.line import Line
from esmon.tui.look import BAD, BOLD, DIM

AXIS_ROWS = 2
TIME_UNITS = ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
GUTTER = 6  # the least room for value labels: charts above one another then line up
UPRIGHT, LEVEL, STRETCH, BROKEN = "┆", "╌", "━", "!"


@dataclass(frozen=True, eq=False)
class Curve:
    x: Ints | Floats
    y: Floats
    style: Style
    dotted: bool = False  # tells two curves apart where there is no colour


@dataclass(frozen=True)
class Mark:
    """A glyph on one point."""

    x: float
    y: float
    glyph: str
    style: Style


@dataclass(frozen=True)
class Upright:
    """A line from top to bottom, behind the curves."""

    x: float
    style: Style
    top: str = UPRIGHT  # a glyph that tells it from the others
    stem: str = UPRIGHT


@dataclass(frozen=True)
class Level:
    """A line from `x` to the right edge, behind the curves."""

    x: float
    y: float
    style: Style


@dataclass(frozen=True)
class Stretch:
    """A part of the x axis, drawn thick."""

    start: float
    end: float
    style: Style


@dataclass(frozen=True)
class Plot:
    x: Scale
    y: Scale
    curves: Sequence[Curve]  # back to front
    marks: Sequence[Mark] = ()
    uprights: Sequence[Upright] = ()
    stretches: Sequence[Stretch] = ()
    levels: Sequence[Level] = ()
    in_seconds: bool = False  # x is a time, not a step


def draw(plot: Plot, width: int, height: int) -> list[Line]:
    """Exactly `height` lines of `width` cells, or none where a chart does not fit."""
    rows = height - AXIS_ROWS
    labels, left = _value_labels(plot, rows)
    if rows < 2 or width - left < 8:
        return []
    frame = _Frame(plot, Canvas(width, height), left, width - left, rows)
    frame.draw_value_axis(labels)
    frame.draw_step_axis()
    frame.draw_content()
    return frame.canvas.lines()


def x_at(plot: Plot, width: int, height: int, column: int) -> float:
    """What `draw` puts in that column."""
    _, left = _value_labels(plot, height - AXIS_ROWS)
    return plot.x.low + (plot.x.high - plot.x.low) * (column - left + 0.5) / max(width - left, 1)


def _value_labels(plot: Plot, rows: int) -> tuple[dict[float, str], int]:
    """The labels, and the columns that they and their axis take."""
    labels = {tick: _label(tick) for tick in plot.y.ticks(min(max(rows // 2 + 1, 3), rows, 9))}
    return labels, max([GUTTER, *map(len, labels.values())]) + 2


def _x_labels(plot: Plot, columns: int) -> dict[float, str]:
    if plot.in_seconds:
        span = plot.x.high - plot.x.low
        size, unit = next((pair for pair in TIME_UNITS if span >= 3 * pair[0]), TIME_UNITS[-1])
        ticks = Scale(plot.x.low / size, plot.x.high / size).ticks(max(columns // 10, 2), whole=unit != "s")
        return {tick * size: f"{_label(tick)}{unit}" for tick in ticks}
    room = max(len(f"{end:,.0f}") for end in (plot.x.low, plot.x.high))
    return {tick: f"{tick:,.0f}" for tick in plot.x.ticks(max(columns // (room + 5), 2), whole=True)}


def _label(tick: float) -> str:
    """Every digit of a round value: close ticks must not read alike."""
    plain = np.format_float_positional(tick, trim="-")
    scientific = np.format_float_scientific(tick, trim="-", exp_digits=1).replace("+", "")
    return plain if len(plain) <= max(GUTTER, len(scientific)) else scientific


@dataclass(frozen=True)
class _Frame:
    plot: Plot
    canvas: Canvas
    left: int  # the first column right of the value axis
    columns: int
    rows: int

    def draw_value_axis(self, labels: dict[float, str]) -> None:
        for row in range(self.rows):
            self.canvas.write(self.left - 1, row, "│", DIM)
        for tick, text in labels.items():
            self.canvas.write(0, self._row(tick), f"{text:>{self.left - 2}} ┤", DIM)

    def draw_step_axis(self) -> None:
        self.canvas.write(self.left - 1, self.rows, "└" + "─" * self.columns, DIM)
        free = 0
        for tick, text in _x_labels(self.plot, self.columns).items():
            column = self._column(tick)
            start = min(column - len(text) // 2, self.left + self.columns - len(text))
            if start >= free:
                self.canvas.write(column, self.rows, "┬", DIM)
                self.canvas.write(start, self.rows + 1, text, DIM)
                free = start + len(text) + 1

    def draw_content(self) -> None:
        x, y = self.plot.x, self.plot.y
        uprights = [upright for upright in self.plot.uprights if upright.x in x]
        for stretch in self.plot.stretches:
            if stretch.start <= x.high and stretch.end >= x.low:
                start, end = self._column(stretch.start), self._column(stretch.end)
                self.canvas.write(start, self.rows, STRETCH * (end - start + 1), stretch.style)
        for level in self.plot.levels:
            if level.y in y and level.x <= x.high:
                column, row = self._column(level.x), self._row(level.y)
                self.canvas.write(column, row, LEVEL * self.columns, level.style)
        for upright in uprights:
            for row in range(self.rows):
                self.canvas.write(self._column(upright.x), row, upright.stem, upright.style)
        for curve in self.plot.curves:
            self._draw_curve(curve)
        for upright in uprights:
            if upright.top != upright.stem:
                self.canvas.write(self._column(upright.x), 0, upright.top, upright.style)
        for mark in self.plot.marks:
            if mark.x in x and mark.y in y:
                self.canvas.write(self._column(mark.x), self._row(mark.y), mark.glyph, mark.style)

    def _draw_curve(self, curve: Curve) -> None:
        across, down = self.columns * ACROSS, self.rows * DOWN
        dots = Dots(across, down)
        edges = np.linspace(self.plot.x.low, self.plot.x.high, 2 * across - 1)[1::2]  # between dot columns
        for steps, values in sweeps(curve.x, curve.y):
            buckets = thin(values, split_at(steps, edges))
            x = self.plot.x.place(steps[buckets.starts], across)
            first, last, low, high = (
                self.plot.y.place(y, down) for y in (buckets.first, buckets.last, buckets.low, buckets.high)
            )
            joined = np.isfinite(buckets.last[:-1]) & np.isfinite(buckets.first[1:])
            dots.columns(x, low, high)
            dots.lines(x[:-1][joined], last[:-1][joined], x[1:][joined], first[1:][joined], curve.dotted)
            for column in x[buckets.broken] // ACROSS:  # a gap narrower than a dot would not show
                style = DIM if curve.style.dim else BAD + BOLD
                self.canvas.write(self.left + int(column), self.rows, BROKEN, style)
        self.canvas.stamp(self.left, dots, curve.style)

    def _column(self, x: float) -> int:
        dot = int(self.plot.x.place(x, self.columns * ACROSS))
        return self.left + min(max(dot // ACROSS, 0), self.columns - 1)

    def _row(self, y: float) -> int:
        dot = int(self.plot.y.place(y, self.rows * DOWN))
        return self.rows - 1 - min(max(dot // DOWN, 0), self.rows - 1)

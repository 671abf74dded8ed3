"""Line charts for the audit's page."""

import math
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby

from esmon.judge.verdict import Point
from esmon.monitor.account import Sketch
from esmon.report.text import printable, steps

WIDTH, HEIGHT = 520, 220
LEFT, RIGHT, TOP, BOTTOM = 64, 506, 28, 196
LARGEST = 1e300  # a span between larger values would overflow


class Axes:
    def __init__(self, sketches: Sequence[Sketch], best: Point | None, stop: int | None) -> None:
        every = [step for sketch in sketches for step in sketch.steps] + ([] if stop is None else [stop])
        self.first, self.last = min(every), max(every)
        values = sorted(value for sketch in sketches for value in sketch.values if abs(value) < LARGEST) or [
            0.0
        ]
        # A first value or a spike far off the rest would flatten the part that matters.
        low, high = values[len(values) // 20], values[-1 - len(values) // 20]
        room = high - low or math.inf
        low, high = max(values[0], low - room), min(values[-1], high + room)
        if best and abs(best.value) < LARGEST:
            low, high = min(low, best.value), max(high, best.value)
        margin = max((high - low) / 20, abs(high) / (1e4 if high > low else 20)) or 1.0
        self.low, self.high = low - margin, high + margin

    def x(self, step: float) -> float:
        return round(LEFT + (step - self.first) / (self.last - self.first or 1) * (RIGHT - LEFT), 1)

    def y(self, value: float) -> float:
        height = min(9.0, max(-9.0, (value - self.low) / (self.high - self.low)))
        return round(BOTTOM - height * (BOTTOM - TOP), 1)


def chart(sketches: Sequence[tuple[Sketch, str]], best: Point | None, stop: int | None) -> str:
    """Each sketch comes with its CSS class. `best` is marked on the curve."""
    axes = Axes([sketch for sketch, _ in sketches], best, stop)
    parts = list(_grid(axes))
    if stop is not None:
        x = axes.x(stop)
        anchor, shift = ("end", -5) if x > RIGHT - 40 else ("start", 5)
        parts.append(
            f'<rect class="after" x="{x}" y="{TOP}" width="{RIGHT - x:.1f}" height="{BOTTOM - TOP}"/>'
            f'<path class="stop" d="M{x} {TOP}V{BOTTOM}"/>'
            f'<text class="stop" x="{x + shift}" y="{(TOP + BOTTOM) // 2}" text-anchor="{anchor}">stop</text>'
        )
    # An inner picture cuts off what is off the scale.
    x, y, width, height = LEFT - 3, TOP - 3, RIGHT - LEFT + 6, BOTTOM - TOP + 6
    parts.append(
        f'<svg x="{x}" y="{y}" width="{width}" height="{height}" viewBox="{x} {y} {width} {height}">'
    )
    for sketch, style in sketches:
        parts += _curve(sketch, style, axes)
    parts.append("</svg>")
    if best and math.isfinite(best.value):
        parts.append(
            f'<circle class="best" cx="{axes.x(best.step)}" cy="{axes.y(best.value)}" r="4.5">'
            f"<title>best: {best.value:.6g} at step {best.step}</title></circle>"
        )
    names = [(escape(printable(sketch.name)), style) for sketch, style in sketches]
    legend = "".join(f'<tspan class="{style}">━ {name} </tspan>' for name, style in names)
    if not all(math.isfinite(value) for sketch, _ in sketches for value in sketch.values):
        legend += '<tspan class="stop">━ NaN or infinite</tspan>'
    label = ", ".join(name for name, _ in names)
    return (
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{label} by step">'
        f'<text x="{LEFT}" y="16">{legend}</text>{"".join(parts)}</svg>'
    )


def _grid(axes: Axes) -> Iterator[str]:
    for value in _ticks(axes.low, axes.high):
        y = axes.y(value)
        yield f'<path class="grid" d="M{LEFT} {y}H{RIGHT}"/>'
        yield f'<text x="{LEFT - 6}" y="{y + 4}" text-anchor="end">{value:.5g}</text>'
    for step in _ticks(axes.first, max(axes.last, axes.first + 5)):
        if step <= axes.last:
            label = steps(round(step))
            yield f'<text x="{axes.x(step)}" y="{BOTTOM + 16}" text-anchor="middle">{label}</text>'


def _curve(sketch: Sketch, style: str, axes: Axes) -> Iterator[str]:
    points = zip(sketch.steps, sketch.values, strict=True)
    for is_finite, stretch in groupby(points, lambda point: math.isfinite(point[1])):
        places = [f"{axes.x(step):g} {axes.y(value) if is_finite else TOP:g}" for step, value in stretch]
        if is_finite:
            yield f'<path class="curve {style}" d="M{" ".join(places)}h0"/>'
        else:
            yield f'<path class="broken" d="M{places[0]} {places[-1]}h0"/>'


def _ticks(low: float, high: float) -> list[float]:
    rough = max((high - low) / 5, 1 / LARGEST)
    size = 10.0 ** math.floor(math.log10(rough))
    gap = next(size * times for times in (1, 2, 5, 10) if size * times >= rough)
    return [gap * at for at in range(math.ceil(low / gap), math.floor(high / gap) + 1)]

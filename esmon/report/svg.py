"""Line charts for the audit's page."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from html import escape
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from esmon.judge.verdict import Point
from esmon.monitor.account import Sketch
from esmon.report.text import printable, steps
from esmon.series import Floats

WIDTH, HEIGHT = 520, 220
LEFT, RIGHT, TOP, BOTTOM = 64, 506, 28, 196
LARGEST = 1e300  # a span between larger values would overflow
# An inner picture, which cuts off what is off the scale.
_CLIPPED = '<svg x="{0}" y="{1}" width="{2}" height="{3}" viewBox="{0} {1} {2} {3}">'.format(
    LEFT - 3, TOP - 3, RIGHT - LEFT + 6, BOTTOM - TOP + 6
)


class Axes:
    def __init__(self, sketches: Sequence[Sketch], best: Point | None, stop: int | None) -> None:
        ends = [end(sketch.steps) for sketch in sketches for end in (min, max)]
        ends += [] if stop is None else [stop]
        self.first, self.last = min(ends), max(ends)
        every = np.concatenate([sketch.values for sketch in sketches])
        values: list[float] = np.sort(every[abs(every) < LARGEST]).tolist() or [0.0]
        # A first value or a spike far off the rest would flatten the part that matters.
        low, high = values[len(values) // 20], values[-1 - len(values) // 20]
        room = high - low or math.inf
        low, high = max(values[0], low - room), min(values[-1], high + room)
        if best and abs(best.value) < LARGEST:
            low, high = min(low, best.value), max(high, best.value)
        margin = max((high - low) / 20, abs(high) / (1e4 if high > low else 20)) or 1.0
        self.low, self.high = low - margin, high + margin

    def x(self, steps: ArrayLike) -> Floats:
        along: Floats = (np.asarray(steps, float) - self.first) / (self.last - self.first or 1)
        return (LEFT + along * (RIGHT - LEFT)).round(1)

    @np.errstate(over="ignore")
    def y(self, values: ArrayLike) -> Floats:
        up: Floats = ((np.asarray(values, float) - self.low) / (self.high - self.low)).clip(-9, 9)
        return (BOTTOM - up * (BOTTOM - TOP)).round(1)


def chart(sketches: Sequence[tuple[Sketch, str]], best: Point | None, stop: int | None) -> str:
    """Each sketch comes with its CSS class. `best` is marked on the curve."""
    axes = Axes([sketch for sketch, _ in sketches], best, stop)
    parts = list(_grid(axes))
    if stop is not None:
        parts.append(_stop(float(axes.x(stop))))
    parts += [
        _CLIPPED,
        *(path for sketch, style in sketches for path in _curve(sketch, style, axes)),
        "</svg>",
    ]
    if best and math.isfinite(best.value):
        parts.append(
            f'<circle class="best" cx="{axes.x(best.step)}" cy="{axes.y(best.value)}" r="4.5">'
            f"<title>best: {best.value:.6g} at step {best.step}</title></circle>"
        )
    names = [(escape(printable(sketch.name)), style) for sketch, style in sketches]
    legend = "".join(f'<tspan class="{style}">━ {name} </tspan>' for name, style in names)
    if not all(all(map(math.isfinite, sketch.values)) for sketch, _ in sketches):
        legend += '<tspan class="stop">━ NaN or infinite</tspan>'
    label = ", ".join(name for name, _ in names)
    return (
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{label} by step">'
        f'<text x="{LEFT}" y="16">{legend}</text>{"".join(parts)}</svg>'
    )


def _grid(axes: Axes) -> Iterator[str]:
    values = _ticks(axes.low, axes.high)
    for value, y in zip(values, axes.y(values).tolist(), strict=True):
        yield f'<path class="grid" d="M{LEFT} {y}H{RIGHT}"/>'
        yield f'<text x="{LEFT - 6}" y="{y + 4:g}" text-anchor="end">{value:.5g}</text>'
    ticks = [step for step in _ticks(axes.first, max(axes.last, axes.first + 5)) if step <= axes.last]
    for step, x in zip(ticks, axes.x(ticks).tolist(), strict=True):
        yield f'<text x="{x}" y="{BOTTOM + 16}" text-anchor="middle">{steps(round(step))}</text>'


def _stop(x: float) -> str:
    anchor, shift = ("end", -5) if x > RIGHT - 40 else ("start", 5)
    return (
        f'<rect class="after" x="{x}" y="{TOP}" width="{RIGHT - x:.1f}" height="{BOTTOM - TOP}"/>'
        f'<path class="stop" d="M{x} {TOP}V{BOTTOM}"/>'
        f'<text class="stop" x="{x + shift:g}" y="{(TOP + BOTTOM) // 2}" text-anchor="{anchor}">stop</text>'
    )


def _curve(sketch: Sketch, style: str, axes: Axes) -> Iterator[str]:
    """A path for each stretch of finite values, and one along the top for each stretch of others."""
    x, y = axes.x(sketch.steps), axes.y(values := np.array(sketch.values))
    finite = np.isfinite(values)
    changes = np.flatnonzero(finite[1:] != finite[:-1]) + 1
    for start, end in pairwise([0, *changes.tolist(), len(values)]):
        if finite[start]:
            tenths = np.rint(np.column_stack((x, y))[start:end].ravel() * 10).astype(int).tolist()
            yield f'<path class="curve {style}" d="M{" ".join(map(_written, tenths))}h0"/>'
        else:
            yield f'<path class="broken" d="M{x[start]:g} {TOP} {x[end - 1]:g} {TOP}h0"/>'


@cache
def _written(tenths: int) -> str:
    """A page may have millions of coordinates, but only a few thousand differ."""
    return f"{tenths / 10:g}"


def _ticks(low: float, high: float) -> list[float]:
    rough = max((high - low) / 5, 1 / LARGEST)
    size = 10.0 ** math.floor(math.log10(rough))
    gap = next(size * times for times in (1, 2, 5, 10) if size * times >= rough)
    return [gap * at for at in range(math.ceil(low / gap), math.floor(high / gap) + 1)]

"""Widgets that draw whole lines, and send the terminal only the cells that changed."""

import asyncio
from itertools import zip_longest

from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from esmon.tui.line import Line, fit, length

STYLE_BYTES = 16  # about what the escape codes around one segment take


class Panel(Widget):
    """A subclass supplies `draw`, and calls `redraw` when it may have something new to show."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.bytes_sent = 0  # an estimate, by which the app paces itself
        self._painted: list[Line] = []

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def redraw(self) -> None:
        if self.size.area:
            self._paint(self.draw(*self.size))

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        return Strip(_fitted(self._painted, y, self.size.width))

    def _paint(self, lines: list[Line]) -> None:
        (width, height), before, self._painted = self.size, self._painted, lines
        for y in range(height):
            old, new = _fitted(before, y, width), _fitted(lines, y, width)
            if new != old:
                head, tail = _shared(old, new), _shared(old[::-1], new[::-1])
                changed = new[head : len(new) - tail]
                self.refresh(Region(length(new[:head]), y, length(changed), 1))
                self.bytes_sent += sum(len(segment.text.encode()) + STYLE_BYTES for segment in changed)


class SlowPanel(Panel):
    """A panel drawn in a thread, so that millions of points never hold up a key."""

    def __init__(self) -> None:
        super().__init__()
        self._stale = asyncio.Event()

    def redraw(self) -> None:
        self._stale.set()

    def on_mount(self) -> None:
        self.run_worker(self._keep_fresh())

    async def _keep_fresh(self) -> None:
        while await self._stale.wait():
            self._stale.clear()
            if self.size.area:
                self._paint(await asyncio.to_thread(self.draw, *self.size))


def _fitted(lines: list[Line], y: int, width: int) -> Line:
    return fit(lines[y] if y < len(lines) else [], width)


def _shared(old: Line, new: Line) -> int:
    """How many equal segments two lines begin with."""
    return next((i for i, (a, b) in enumerate(zip_longest(old, new)) if a != b), len(new))

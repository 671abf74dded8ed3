"""Widgets that draw whole lines, and send the terminal only the cells that changed."""

import asyncio
from itertools import zip_longest

from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from esmon.tui.line import Line, fit, length


class Panel(Widget):
    """A subclass supplies `draw`, and calls `redraw` when it may have something new to show."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._painted: list[Line] = []

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def redraw(self) -> None:
        if self.size.area:
            self._paint(self.draw(*self.size), self.size)

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        return Strip(fit(self._painted[y] if y < len(self._painted) else [], self.size.width))

    def _paint(self, lines: list[Line], size: Size) -> None:
        before = self._painted
        self._painted = [fit(line, size.width) for line in (lines + [[]] * size.height)[: size.height]]
        for y, (new, old) in enumerate(zip(self._painted, before + [[]] * size.height, strict=False)):
            if new != old:
                start, end = _shared(old, new), size.width - _shared(old[::-1], new[::-1])
                self.refresh(Region(start, y, max(end - start, 1), 1))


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
            if (size := self.size).area:
                self._paint(await asyncio.to_thread(self.draw, *size), size)


def _shared(old: Line, new: Line) -> int:
    """How many cells of equal segments two lines begin with."""
    same = next((i for i, (a, b) in enumerate(zip_longest(old, new)) if a != b), len(new))
    return length(new[:same])

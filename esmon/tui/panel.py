"""Widgets that draw whole lines, and send the terminal only what changed."""

import asyncio
from itertools import zip_longest
from typing import Protocol

from rich.segment import Segment
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from esmon.report.text import printable
from esmon.tui.line import Line, fit, length, wrap
from esmon.tui.look import BAD, DIM

STYLE_BYTES = 18  # about what the escape codes around one segment take


def fault(error: Exception) -> str:
    return printable(f"a fault in the dashboard ({type(error).__name__}: {error}); watching goes on")


class Panel(Widget):
    """A subclass supplies `draw`, and calls `redraw` when it may have something new to show."""

    ALLOW_SELECT = False
    auto_links = False

    def __init__(self) -> None:
        super().__init__()
        self.bytes_sent = 0  # an estimate, by which the app paces itself
        self._painted: list[Line] = []
        self._is_veiled = False

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def redraw(self) -> None:
        if self.size.area:
            self._paint(self._drawn(*self.size))

    def on_resize(self) -> None:
        self.redraw()

    def on_show(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        line = _fitted(self._painted, y, self.size.width)
        return Strip([Segment("".join(part.text for part in line), DIM)] if self._is_veiled else line)

    def veil(self, is_veiled: bool) -> None:
        """Fade it, behind a dialog."""
        if is_veiled != self._is_veiled:
            self._is_veiled = is_veiled
            self.refresh()

    def _drawn(self, width: int, height: int) -> list[Line]:
        """Auto-stop ends with the dashboard, so no picture is worth a crash."""
        try:
            return self.draw(width, height)
        except Exception as error:
            return wrap([Segment(fault(error), BAD)], width)

    def _paint(self, lines: list[Line]) -> None:
        (width, height), before, self._painted = self.size, self._painted, lines
        for y in range(height):
            old, new = _fitted(before, y, width), _fitted(lines, y, width)
            if new != old:
                # Textual sends a widget's line from its start, as far as the region goes.
                sent = new[: len(new) - _shared(old[::-1], new[::-1])]
                self.refresh(Region(0, y, length(sent), 1))
                self.bytes_sent += sum(len(segment.text.encode()) + STYLE_BYTES for segment in sent)


class Picture(Protocol):
    """All that goes into a drawing, frozen: equal pictures look alike."""

    def draw(self, width: int, height: int) -> list[Line]: ...


class SlowPanel(Panel):
    """Draws a picture in a thread, so that millions of points never hold up a key."""

    def __init__(self) -> None:
        super().__init__()
        self.picture: Picture | None = None
        self._stale = asyncio.Event()

    def show(self, picture: Picture | None) -> None:
        if picture != self.picture:
            self.picture = picture
            self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        picture = self.picture  # read once: the screen's thread may move on meanwhile
        return picture.draw(width, height) if picture else []

    def redraw(self) -> None:
        self._stale.set()

    def on_mount(self) -> None:
        self.run_worker(self._keep_fresh())

    def on_hide(self) -> None:
        self._painted = []  # or another run's chart would flash up with the next one's turn

    async def _keep_fresh(self) -> None:
        while await self._stale.wait():
            self._stale.clear()
            if self.size.area:
                self._paint(await asyncio.to_thread(self._drawn, *self.size))


def _fitted(lines: list[Line], y: int, width: int) -> Line:
    return fit(lines[y] if y < len(lines) else [], width)


def _shared(old: Line, new: Line) -> int:
    """How many equal segments two lines begin with."""
    return next((i for i, (a, b) in enumerate(zip_longest(old, new)) if a != b), len(new))

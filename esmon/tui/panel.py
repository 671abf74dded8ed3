"""Widgets that draw whole lines, and send the terminal only what changed."""

import asyncio
from itertools import zip_longest
from typing import Protocol

from rich.segment import Segment
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from esmon.report.text import printable
from esmon.tui.line import Line, compact, filled, fit, length, wrap
from esmon.tui.look import BAD, DIM, PLAIN

STYLE_BYTES = 10  # about what the escape codes around one segment take
_BLANK: tuple[Line, Strip] = [], Strip([], 0)


def fault(error: Exception) -> str:
    return printable(f"a fault in the dashboard ({type(error).__name__}: {error}); watching goes on")


class Panel(Widget):
    """A subclass supplies `draw`, and calls `redraw` when it may have something new to show.

    It draws no border and no padding: put it in a container for those.
    """

    ALLOW_SELECT = False
    auto_links = False

    def __init__(self) -> None:
        super().__init__()
        self.bytes_sent = 0  # an estimate, by which the app paces itself
        self._painted: dict[int, tuple[Line, Strip]] = {}  # by row: as drawn, and as shown
        self.is_veiled = False

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def redraw(self) -> None:
        if self.size.area:
            self._paint(self._drawn(*self.size), self.size)

    def on_resize(self) -> None:
        self.redraw()

    def on_show(self) -> None:
        self.redraw()

    def render_lines(self, crop: Region) -> list[Strip]:
        """In place of Textual's own, which styles each segment anew and takes most of a key's time."""
        width = self.size.width
        strips = [self._strip(y, width).crop(crop.x, crop.right) for y in crop.line_range]
        for each in self.get_line_filters():
            strips = [strip.apply_filter(each, self.styles.background) for strip in strips]
        return strips

    def veil(self, is_veiled: bool) -> None:
        """Fade it, behind a dialog."""
        if is_veiled != self.is_veiled:
            self.is_veiled = is_veiled
            self.refresh()

    def _drawn(self, width: int, height: int) -> list[Line]:
        """Auto-stop ends with the dashboard, so no picture is worth a crash."""
        try:
            return self.draw(width, height)
        except Exception as error:
            return wrap([Segment(fault(error), BAD)], width)

    def _paint(self, lines: list[Line], size: Size) -> None:
        width, height = size
        for y, line in enumerate(filled(lines, height)):
            source, old = self._painted.get(y, _BLANK)
            if line != source or old.cell_length != width:
                new = compact(fit(line, width))
                self._painted[y] = line, Strip(new, width)
                # Textual sends a widget's line from its start, as far as the region goes.
                kept = _shared(list(old)[::-1], new[::-1]) if old.cell_length == width else 0
                if sent := new[: len(new) - kept]:
                    self.refresh(Region(0, y, length(sent), 1))
                    self.bytes_sent += sum(len(segment.text.encode()) + STYLE_BYTES for segment in sent)

    def _strip(self, y: int, width: int) -> Strip:
        _, strip = self._painted.get(y, _BLANK)
        if self.is_veiled:
            strip = Strip([Segment(strip.text, DIM)], strip.cell_length)
        return strip if strip.cell_length == width else strip.adjust_cell_length(width, PLAIN)


class Picture(Protocol):
    """All that goes into a drawing, frozen: equal pictures look alike."""

    def draw(self, width: int, height: int) -> list[Line]: ...


class SlowPanel(Panel):
    """Draws a picture in a thread, so that millions of points never hold up a key."""

    def __init__(self) -> None:
        super().__init__()
        self.picture: Picture | None = None
        self._stale = asyncio.Event()
        self._is_owed = False  # a drawing that was asked for while it was hidden

    def show(self, picture: Picture | None) -> None:
        if picture != self.picture:
            self.picture = picture
            self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        picture = self.picture  # read once: the screen's thread may move on meanwhile
        return picture.draw(width, height) if picture else []

    def redraw(self) -> None:
        self._stale.set()

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._is_owed:  # when keys come fast, Textual may show it again with no event
            self.redraw()
        return super().render_lines(crop)

    def on_mount(self) -> None:
        self.run_worker(self._keep_fresh())

    def on_hide(self) -> None:
        self._painted.clear()  # or another run's chart would flash up with the next one's turn

    async def _keep_fresh(self) -> None:
        while await self._stale.wait():
            self._stale.clear()
            size = self.size
            self._is_owed = not size.area
            if size.area:
                self._paint(await asyncio.to_thread(self._drawn, *size), size)


def _shared(old: Line, new: Line) -> int:
    """How many equal segments two lines begin with."""
    return next((i for i, (a, b) in enumerate(zip_longest(old, new)) if a != b), len(new))

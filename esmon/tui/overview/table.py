"""The run table: scrolling and the mouse."""

import time

from rich.segment import Segment
from textual import events
from textual.app import ComposeResult

from esmon.monitor.snapshot import RunSnapshot
from esmon.tui.desk import Desk
from esmon.tui.line import Line, fit, gap, text
from esmon.tui.look import ACCENT, DIM, FAINT
from esmon.tui.overview.listing import ORDERS, Listing
from esmon.tui.overview.rows import Rows, column_title
from esmon.tui.panel import Panel

HEADING_ROWS, EDGE_COLUMNS = 1, 5
AGES = ((86400 * 365, "y"), (86400 * 7, "w"), (86400, "d"), (3600, "h"), (60, "m"))


def _age(run: RunSnapshot) -> str:
    """Since its log was last written. In whole minutes at the finest, so that an idle screen keeps still."""
    if run.run.modified is None:
        return ""
    seconds = time.time() - run.run.modified
    return next((f"{seconds // size:.0f}{unit}" for size, unit in AGES if seconds >= size), "now")


class Edge(Panel):
    """Ages and the scroll bar. As a widget of their own, they change without whole rows being sent again."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Line] = []

    def draw(self, width: int, height: int) -> list[Line]:
        return self.lines


class RunTable(Panel):
    def __init__(self, desk: Desk, listing: Listing) -> None:
        super().__init__()
        self._desk, self._listing = desk, listing
        self._top = 0
        self._rows, self._edge = Rows(listing), Edge()

    def compose(self) -> ComposeResult:
        yield self._edge

    def turn(self, pages: int) -> None:
        self._top += pages * self._page
        self._listing.move(pages * self._page)

    def on_click(self, event: events.Click) -> None:
        if self.is_veiled:
            return
        listing, (x, y) = self._listing, event.screen_offset - self.region.offset
        row, from_right = y - HEADING_ROWS, self.size.width - x
        if row < 0:
            if (column := "AGE" if from_right <= EDGE_COLUMNS else self._rows.column_at(x)) in ORDERS:
                listing.sort(column)
        elif len(listing.runs) > self._page and from_right == 1:
            listing.move(round(row / max(self._page - 1, 1) * (len(listing.runs) - 1)) - listing.cursor)
        elif self._top + row < len(listing.runs):
            listing.move(self._top + row - listing.cursor)
            if event.chain > 1:
                self._desk.press("enter")
        self._desk.update()

    def draw(self, width: int, height: int) -> list[Line]:
        page, runs, cursor = self._page, self._listing.runs, self._listing.cursor
        self._top = min(max(self._top, cursor - page + 1, 0), cursor, max(len(runs) - page, 0))
        shown = runs[self._top : self._top + page]
        ages = list(map(_age, shown))
        title = [gap(1), *column_title("AGE", self._listing)] if any(ages) else []
        cells = ([*fit(text(f"{age:>4}", DIM), 4), self._scrollbar(y)] for y, age in enumerate(ages))
        self._edge.lines = [title, *cells]
        self._edge.redraw()
        heading, *rows = self._rows.draw(shown, width - EDGE_COLUMNS)
        return [heading, *(rows or [text(" No run matches the filter.", DIM)])]

    @property
    def _page(self) -> int:
        return max(self.size.height - HEADING_ROWS, 1)

    def _scrollbar(self, y: int) -> Segment:
        page, total = self._page, len(self._listing.runs)
        if total <= page:
            return gap(1)
        size = max(page * page // total, 1)
        start = round(self._top / (total - page) * (page - size))
        return Segment("┃", ACCENT) if start <= y < start + size else Segment("│", FAINT)

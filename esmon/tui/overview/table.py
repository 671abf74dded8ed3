"""The run table: scrolling and the mouse."""

from rich.segment import Segment
from textual import events

from esmon.tui.desk import Desk
from esmon.tui.line import Line, fit, text
from esmon.tui.look import ACCENT, DIM, FAINT
from esmon.tui.overview.listing import ORDERS, Listing
from esmon.tui.overview.rows import Rows
from esmon.tui.panel import Panel

HEADING_ROWS = 1


class RunTable(Panel):
    def __init__(self, desk: Desk, listing: Listing) -> None:
        super().__init__()
        self._desk, self._listing = desk, listing
        self._top = 0
        self._rows = Rows(listing)

    def turn(self, pages: int) -> None:
        self._top += pages * self._page
        self._listing.move(pages * self._page)

    def on_click(self, event: events.Click) -> None:
        listing, row = self._listing, event.y - HEADING_ROWS
        if row < 0:
            if (column := self._rows.column_at(event.x)) in ORDERS:
                listing.sort(column)
        elif self._overflows and event.x == self.size.width - 1:
            listing.move(round(row / max(self._page - 1, 1) * (len(listing.runs) - 1)) - listing.cursor)
        elif self._top + row < len(listing.runs):
            listing.move(self._top + row - listing.cursor)
            if event.chain > 1:
                self._desk.press("enter")
        self._desk.update()

    def draw(self, width: int, height: int) -> list[Line]:
        page, runs, cursor = self._page, self._listing.runs, self._listing.cursor
        self._top = min(max(self._top, cursor - page + 1, 0), cursor, max(len(runs) - page, 0))
        heading, *rows = self._rows.draw(runs[self._top : self._top + page], width - 1)
        if self._overflows:
            rows = [[*fit(row, width - 1), cell] for row, cell in zip(rows, self._scrollbar(), strict=True)]
        return [heading, *(rows or [text(" No run matches the filter.", DIM)])]

    @property
    def _page(self) -> int:
        return max(self.size.height - HEADING_ROWS, 1)

    @property
    def _overflows(self) -> bool:
        return len(self._listing.runs) > self._page

    def _scrollbar(self) -> Line:
        page, total = self._page, len(self._listing.runs)
        size = max(page * page // total, 1)
        start = round(self._top / (total - page) * (page - size))
        return [
            Segment("┃", ACCENT) if start <= y < start + size else Segment("│", FAINT) for y in range(page)
        ]

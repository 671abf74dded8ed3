"""The run table: order, selection and scrolling."""

from collections.abc import Iterable
from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.binding import BindingType
from textual.message import Message

from esmon.monitor.snapshot import RunSnapshot, State
from esmon.tui.line import Line, fit
from esmon.tui.look import ACCENT, DIM
from esmon.tui.panel import Panel
from esmon.tui.rows import Rows

URGENCY = {state: rank for rank, state in enumerate(State)}
HEADING_ROWS = 1


class RunTable(Panel, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        ("down,j", "move(1)", "Next run"),
        ("up,k", "move(-1)", "Previous run"),
        ("pagedown", "turn(1)", "Next page"),
        ("pageup", "turn(-1)", "Previous page"),
        ("home,g", "jump(0)", "First run"),
        ("end,G", "jump(1)", "Last run"),
    ]

    class SelectionChanged(Message):
        """`selected` is another run, or a newer snapshot of the same one."""

    def __init__(self) -> None:
        super().__init__()
        self.runs: list[RunSnapshot] = []
        self.selected: RunSnapshot | None = None
        self._cursor = 0
        self._top = 0
        self._chosen = False  # whether the user has picked a run yet
        self._rows = Rows()

    def show(self, runs: Iterable[RunSnapshot]) -> None:
        self.runs = sorted(runs, key=lambda run: URGENCY[run.state])
        name = self.selected.run.name if self.selected else None
        cursor = next((i for i, run in enumerate(self.runs) if run.run.name == name), self._cursor)
        # A run that nobody picked must not drag the view away from the urgent ones.
        self._select(cursor if self._chosen or cursor < self._page else 0)

    def action_move(self, rows: int) -> None:
        self._chosen = True
        self._select(self._cursor + rows)

    def action_turn(self, pages: int) -> None:
        self._top += pages * self._page
        self.action_move(pages * self._page)

    def action_jump(self, share: float) -> None:
        self.action_move(round(share * (len(self.runs) - 1)) - self._cursor)

    def on_click(self, event: events.Click) -> None:
        row = event.y - HEADING_ROWS
        if row < 0:
            return
        if self._overflows and event.x == self.size.width - 1:
            self.action_jump(row / max(self._page - 1, 1))
        elif self._top + row < len(self.runs):
            self.action_move(self._top + row - self._cursor)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def draw(self, width: int, height: int) -> list[Line]:
        page = self._page
        self._top = min(
            max(self._top, self._cursor - page + 1, 0), self._cursor, max(len(self.runs) - page, 0)
        )
        heading, *rows = self._rows.draw(self.runs[self._top : self._top + page], self.selected, width - 1)
        if self._overflows:
            rows = [[*fit(row, width - 1), cell] for row, cell in zip(rows, self._scrollbar(), strict=True)]
        return [heading, *rows]

    @property
    def _page(self) -> int:
        return max(self.size.height - HEADING_ROWS, 1)

    @property
    def _overflows(self) -> bool:
        return len(self.runs) > self._page

    def _scrollbar(self) -> Line:
        page, total = self._page, len(self.runs)
        size = max(page * page // total, 1)
        start = round(self._top / (total - page) * (page - size))
        return [Segment("┃", ACCENT) if start <= y < start + size else Segment("│", DIM) for y in range(page)]

    def _select(self, cursor: int) -> None:
        self._cursor = max(min(cursor, len(self.runs) - 1), 0)
        selected = self.runs[self._cursor] if self.runs else None
        if selected is not self.selected:
            self.selected = selected
            self.post_message(self.SelectionChanged())
        self.redraw()

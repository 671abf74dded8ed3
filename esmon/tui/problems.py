"""File problems: the first few under the runs, and all of them on a screen of their own."""

from collections.abc import Sequence
from typing import ClassVar

from rich.cells import cell_len
from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from esmon.report.text import printable
from esmon.series import Problem
from esmon.tui.line import Line, shorten, spread
from esmon.tui.look import BOLD, PLAIN, WARNING
from esmon.tui.panel import Panel


class ProblemLines(Panel):
    def __init__(self) -> None:
        super().__init__()
        self.problems: Sequence[Problem] = ()

    def show(self, problems: Sequence[Problem]) -> None:
        self.problems = problems
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        lines, hidden = [], len(self.problems) - height
        for row, problem in enumerate(self.problems[:height], start=1):
            more = f" +{hidden:,} more " if row == height and hidden > 0 else ""
            message = f": {printable(problem.message)}"
            path = shorten(
                printable(str(problem.path)), max(width - 3 - cell_len(message + more), width // 3)
            )
            line = [Segment(" ! ", WARNING + BOLD), Segment(path, WARNING), Segment(message, PLAIN)]
            lines.append(spread(line, [Segment(more, WARNING + BOLD)], width))
        return lines


class ProblemList(VerticalScroll):
    BINDINGS: ClassVar[list[BindingType]] = [("j", "scroll_down", "Down"), ("k", "scroll_up", "Up")]
    BORDER_TITLE = "File problems"
    BORDER_SUBTITLE = "esc close"


class ProblemScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape,p,q", "dismiss", "Close")]

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__()
        self._text = "\n".join(f"{printable(str(p.path))}\n  {printable(p.message)}" for p in problems)

    def compose(self) -> ComposeResult:
        yield ProblemList(Static(self._text, markup=False))

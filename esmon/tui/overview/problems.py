"""File problems: the first few under the runs, and all of them in a dialog."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.segment import Segment

from esmon.report.text import printable
from esmon.series import Problem
from esmon.tui.dialogs.dialog import MOST_LISTED, Dialog, rest
from esmon.tui.line import Line, gap, shorten, spread, text, wrap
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
            path = shorten(str(problem.path), max(width - 3 - cell_len(message + more), width // 3))
            line = [Segment(" ! ", WARNING + BOLD), Segment(path, WARNING), Segment(message, PLAIN)]
            lines.append(spread(line, [Segment(more, WARNING + BOLD)], width))
        return lines


class ProblemList(Dialog):
    title, style, opener = "File problems", WARNING, "p"

    def body(self, width: int) -> list[Line]:
        lines = []
        for problem in self.desk.snapshot.problems[:MOST_LISTED]:
            lines += wrap(text(str(problem.path), WARNING), width)
            lines += wrap([gap(2), *text(problem.message)], width, indent=2)
        return lines + rest(len(self.desk.snapshot.problems))

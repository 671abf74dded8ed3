"""The first screen: which runs need a decision, and the chart of the selected one."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.screen import Screen
from textual.widgets import Static

from esmon.monitor.snapshot import Snapshot
from esmon.report.text import printable
from esmon.settings import Rule
from esmon.tui.bars import Bar, BottomBar, TopBar
from esmon.tui.problems import ProblemLines, ProblemScreen
from esmon.tui.run_chart import LEAST_HEIGHT, RunChart
from esmon.tui.table import HEADING_ROWS, RunTable

BESIDE_FROM = 140  # columns: a full table and a chart that can be read
BAR_ROWS, DIVIDER_ROWS, MOST_PROBLEM_ROWS = 2, 1, 3
TALL_FROM = 36  # rows: a narrow terminal this tall keeps a chart however many runs there are
NO_RUNS = """\
No runs yet

Watching {title}
A run appears once a job writes event files or a CSV log there.

To see esmon at work on real jobs: esmon demo"""


class Overview(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("p", "problems", "File problems")]

    def __init__(self, title: str, rule: Rule, armed: bool) -> None:
        super().__init__()
        self._watched = printable(title)
        self._bars: tuple[Bar, Bar] = TopBar(title, armed), BottomBar(rule, armed)
        self._table, self._chart, self._problems = RunTable(), RunChart(), ProblemLines()
        self._notice = Static(f"Reading {self._watched}…", id="notice", markup=False)
        self._body = Container(self._table, self._chart, id="body")
        self._arrangement: tuple[object, ...] = ()

    def compose(self) -> ComposeResult:
        top, bottom = self._bars
        yield from (top, self._notice, self._body, self._problems, bottom)

    def show(self, snapshot: Snapshot) -> None:
        for bar in self._bars:
            bar.show(snapshot)
        self._table.show(snapshot.runs)
        self._problems.show(snapshot.problems)
        if not snapshot.runs and self._notice.content != (notice := NO_RUNS.format(title=self._watched)):
            self._notice.update(notice)
        self._arrange()

    def on_resize(self) -> None:
        self._arrange()

    def on_run_table_selection_changed(self) -> None:
        self._chart.show(self._table.selected)

    def action_problems(self) -> None:
        if self._problems.problems:
            self.app.push_screen(ProblemScreen(self._problems.problems))

    def _arrange(self) -> None:
        """Runs come first, then a line for problems, then the chart, then more problems."""
        width, height = self.size
        runs, problems = len(self._table.runs), len(self._problems.problems)
        beside, least_chart = width >= BESIDE_FROM, LEAST_HEIGHT + DIVIDER_ROWS
        spare = height - BAR_ROWS - HEADING_ROWS - runs - min(problems, 1)
        if not beside and height >= TALL_FROM:
            spare = max(spare, height // 3)
        below = not beside and spare >= least_chart
        more_problems = max(
            min(problems - 1, MOST_PROBLEM_ROWS - 1, spare - (least_chart if below else 0)), 0
        )
        problem_rows = min(problems, 1) + more_problems
        chart_rows = spare - more_problems if below else None

        arrangement = bool(runs), beside, chart_rows, problem_rows
        if arrangement == self._arrangement:  # a new layout repaints the whole screen
            return
        self._arrangement = arrangement
        self._notice.display, self._body.display = not runs, bool(runs)
        self._body.set_class(beside, "beside")
        self._chart.display, self._chart.styles.height = beside or below, chart_rows
        self._problems.styles.height = problem_rows
        if runs:
            self._table.focus()

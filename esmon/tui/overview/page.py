"""The first screen: which runs need a decision, and the chart of the selected one."""

import asyncio
from contextlib import suppress
from functools import partial

from rich.segment import Segment
from textual.app import ComposeResult
from textual.containers import Container

from esmon.monitor.snapshot import RunSnapshot
from esmon.tui.desk import Desk, Page
from esmon.tui.keys import Field, Key
from esmon.tui.line import Line, gap, join, length, text, wrap
from esmon.tui.look import ACCENT, BOLD, DIM, SECOND
from esmon.tui.overview.listing import Listing
from esmon.tui.overview.problems import ProblemLines, ProblemList
from esmon.tui.overview.table import HEADING_ROWS, RunTable
from esmon.tui.panel import Panel, SlowPanel
from esmon.tui.run.lens import Lens
from esmon.tui.run.pictures import LEAST_HEIGHT, Glance, Study

BESIDE_FROM = 140  # columns: a full table and a chart that can be read
AMPLE_ROWS = 26  # left under a few runs, they make a better chart than the space beside them
STUDY_FROM = 110  # columns for the charts of a run's own page
DIVIDER_ROWS, MOST_PROBLEM_ROWS = 1, 3
TALL_FROM = 34  # rows: a narrow page this tall keeps a chart however many runs there are
SETTINGS_AT_ONCE = 100


class Notice(Panel):
    """In place of the table, while there is no run."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title
        self.has_looked = False

    def draw(self, width: int, height: int) -> list[Line]:
        paragraphs = [text(f"Reading {self._title}…")]
        if self.has_looked:
            paragraphs = [
                text("No runs yet", BOLD),
                [],
                [*text("Watching "), *text(self._title, BOLD)],
                text("A run appears once a job writes event files, or a CSV or JSON log, there."),
                [],
                [*text("To see esmon at work on real jobs: ", DIM), *text("esmon demo", ACCENT)],
            ]
        lines = [line for paragraph in paragraphs for line in wrap(paragraph, width - 2)]
        above: list[Line] = [[]] * ((height - len(lines)) // 2)
        return above + [[gap((width - length(line)) // 2), *line] for line in lines]


class Overview(Page):
    def __init__(self, desk: Desk, listing: Listing, title: str) -> None:
        super().__init__(desk)
        self._listing = listing
        self.notice = Notice(title)
        self._table, self._chart, self._problems = RunTable(desk, listing), SlowPanel(), ProblemLines()
        self._pane = Container(self._chart, id="pane")
        self._body = Container(self._table, self._pane, id="body")
        self._arrangement: tuple[object, ...] = ()
        self._reading = False

    def compose(self) -> ComposeResult:
        yield from (self.notice, self._body, self._problems)

    def update(self) -> None:
        listing = self._listing
        if self.field:
            listing.filter(self.field.text)
        if (self.field or listing.query) and not self._reading and self._unread():
            self._reading = True
            self.run_worker(self._read_settings())
        self._problems.show(self.desk.snapshot.problems)
        self._arrange()
        self.notice.redraw()
        self._table.redraw()

    def targets(self) -> list[RunSnapshot]:
        return self._listing.targets

    def keys(self) -> list[Key]:
        listing = self._listing
        moves = [
            Key("down j", partial(listing.move, 1), "select a run"),
            Key("up k", partial(listing.move, -1), "select a run"),
        ]
        if self.field:
            return [
                Key("enter", self._keep_filter, hint="keep"),
                Key("escape", self._drop_filter, hint="clear"),
                *moves,
            ]
        some = bool(listing.all)
        problems = "problems" if self.desk.snapshot.problems else ""
        return [
            *moves,
            Key("pagedown", partial(self._table.turn, 1), "move by a page"),
            Key("pageup", partial(self._table.turn, -1), "move by a page"),
            Key("home g", partial(listing.move, -len(listing.runs)), "first or last run"),
            Key("end G", partial(listing.move, len(listing.runs)), "first or last run"),
            Key("p", lambda: self.desk.open(ProblemList(self.desk)), "list file problems", problems),
            Key("/", self._type_filter, "filter: name, state, lr<0.01, !word", "filter" * some),
            Key("space m", listing.mark, "mark a run", "mark" * some),
            Key("*", listing.mark_all, "mark all that are listed"),
            Key("o", listing.sort_next, "sort by the next column", "sort" * some),
            Key("O", lambda: listing.sort(listing.order), "reverse the order"),
            Key("escape", self._clear, "clear the marks, then the filter"),
        ]

    def prompt(self) -> Line:
        listing, parts = self._listing, []
        if self.field or listing.query:
            typed = self.field.line if self.field else text(listing.query, BOLD)
            found = f" {len(listing.runs):,} of {len(listing.all):,}{'…' * self._reading}"
            parts.append([Segment("/", ACCENT + BOLD), *typed, Segment(found, DIM)])
        if marked := len(listing.marked):
            parts.append(text(f"{marked:,} marked", SECOND + BOLD))
        return join(parts, "  ")

    def on_resize(self) -> None:
        self._arrange()

    def on_show(self) -> None:
        self._arrange()

    def _type_filter(self) -> None:
        self.field = Field(self._listing.query)

    def _keep_filter(self) -> None:
        self.field = None

    def _drop_filter(self) -> None:
        self.field = None
        self._listing.filter("")

    def _clear(self) -> None:
        if self._listing.marks:
            self._listing.marks.clear()
        else:
            self._drop_filter()

    def _unread(self) -> list[RunSnapshot]:
        return [run for run in self._listing.all if run.run.name not in self._listing.settings]

    async def _read_settings(self) -> None:
        """Hyper-parameters come from files, so they are read in a thread, and only for a filter."""

        def read(runs: list[RunSnapshot]) -> None:
            for run in runs:
                self._listing.settings[run.run.name] = {}
                with suppress(Exception):  # the filter still has its name and state
                    self._listing.settings[run.run.name] = dict(run.run.hyperparameters)

        while unread := self._unread():
            await asyncio.to_thread(read, unread[:SETTINGS_AT_ONCE])
            self._listing.arrange()
            self._reading = len(unread) > SETTINGS_AT_ONCE or bool(self._unread())
            self.desk.update()
        self._reading = False

    def _arrange(self) -> None:
        """Runs come first, then a line for problems, then the chart, then more problems."""
        if not self.size.area:  # hidden, or not laid out yet
            return
        width, height = self.size
        runs, problems = len(self._listing.all), len(self._problems.problems)
        spare = height - HEADING_ROWS - runs - min(problems, 1)
        beside, least_chart = width >= BESIDE_FROM and spare < AMPLE_ROWS, LEAST_HEIGHT + DIVIDER_ROWS
        if not beside and height >= TALL_FROM:
            spare = max(spare, height // 3)
        below = not beside and spare >= least_chart
        more_problems = max(min(problems - 1, MOST_PROBLEM_ROWS - 1, spare - least_chart * below), 0)
        problem_rows = min(problems, 1) + more_problems
        chart_rows = spare - more_problems if below else None

        run = self._listing.selected
        is_ample = below and width >= STUDY_FROM and spare >= AMPLE_ROWS // 2
        self._chart.show(None if not run else Study(run, Lens()) if is_ample else Glance(run))

        arrangement = bool(runs), beside, chart_rows, problem_rows
        if arrangement == self._arrangement:  # a new layout repaints the whole screen
            return
        self._arrangement = arrangement
        self.notice.display, self._body.display = not runs, bool(runs)
        self._body.set_class(beside, "beside")
        self._pane.display, self._pane.styles.height = beside or below, chart_rows
        self._problems.styles.height = problem_rows

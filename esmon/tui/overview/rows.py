"""The cells of the run table, and how its columns share a width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from weakref import WeakKeyDictionary

from rich.cells import set_cell_size
from rich.segment import Segment

from esmon.monitor.snapshot import RunSnapshot, State
from esmon.monitor.state import finding_of
from esmon.report.text import number, steps
from esmon.tui.chart.sparkline import sparkline
from esmon.tui.facts import main_series, mode_of
from esmon.tui.line import Line, fit, gap, join, length, meter, shorten, text
from esmon.tui.look import ACCENT, BAD, BOLD, DIM, PLAIN, SECOND, SELECTED, WARNING, badge
from esmon.tui.overview.listing import Listing
from esmon.tui.panel import fault

ORDER = ("RUN", "STATE", "METRIC", "CURVE", "BEST @ STEP", "PATIENCE", "WHY")
BAR = 5
LEAST_NAME, LEAST_CURVE, LEAST_WHY = 12, 6, 11
MOST_CURVE, AMPLE_WHY = 20, 30
MOST_DIGITS = 7  # one exploded run must not push the others aside


def _cells(run: RunSnapshot, digits: int) -> dict[str, Line]:
    """All but the name and the curve, which depend on their columns' widths."""
    metric, best = run.verdict.metric, run.best
    at = [*text(number(best.value).rjust(digits)), *text(f" @ {steps(best.step)}", DIM)] if best else []
    exempt = text("exempt ", SECOND + BOLD) if run.exempt else []
    return {
        "STATE": [badge(run.state)],
        "METRIC": text(metric.name, DIM) if metric else [],
        "BEST @ STEP": at,
        "PATIENCE": _patience(run),
        "WHY": [*exempt, *text(_why(run), DIM if run.state is State.QUIET else PLAIN)],
    }


def _why(run: RunSnapshot) -> str:
    """A step must survive a narrow column whole. The chart's caption has room for the monitor's own words."""
    if (receipt := run.mail.receipt) and (step := receipt.restored_step) is not None:
        return f"step {step}" if run.state is State.RESTORED else f"kept @ {step}"
    if (stop := run.verdict.stop) and run.state is State.QUIET:
        return f"fired @ {steps(stop.step)}"
    found = finding_of(run.verdict, "diverged")
    if found and found.step is not None and run.state is State.DIVERGED:
        return f"since {steps(found.step)}"
    return run.why


def column_title(title: str, listing: Listing) -> Line:
    if title != listing.order:
        return text(title, DIM + BOLD)
    return [Segment(title, BOLD), Segment("▴" if listing.reversed else "▾", ACCENT)]


def _patience(run: RunSnapshot) -> Line:
    standing = run.verdict.standing
    if standing is None:
        return []
    spent = standing.waited >= standing.patience
    # Only spent patience fills the bar, and any wait shows.
    filled = BAR if spent else min(math.ceil(BAR * standing.waited / standing.patience), BAR - 1)
    style = DIM if not run.alive else BAD if spent and run.state is not State.HELD else WARNING
    count = Segment(f" {standing.waited}/{standing.patience}", PLAIN if run.alive else DIM)
    return [*meter(filled / BAR, BAR, style), count]


def _curve(run: RunSnapshot, width: int) -> Line:
    try:
        if not (series := main_series(run)):
            return []
        falls = mode_of(run, series.name) == "min"
        return sparkline(series.current.values, width, ACCENT if run.alive else DIM, falls)
    except Exception as error:  # one run must not hide the others
        return text(fault(error), BAD)


def _line(lead: Segment, cells: dict[str, Line], widths: dict[str, int], spacing: int) -> Line:
    return [lead, *join([fit(cells.get(title, []), size) for title, size in widths.items()], " " * spacing)]


def _run_line(
    run: RunSnapshot,
    cells: dict[str, Line],
    widths: dict[str, int],
    spacing: int,
    selected: bool,
    marked: bool,
) -> Line:
    style = (SELECTED if selected else PLAIN) + (SECOND + BOLD if marked else PLAIN)
    name = text(set_cell_size(shorten(run.run.name, widths["RUN"]), widths["RUN"]), style)
    curve = _curve(run, widths["CURVE"]) if "CURVE" in widths else []
    lead = Segment("+", SECOND + BOLD) if marked else Segment("▸", ACCENT + BOLD) if selected else gap(1)
    why = cells["WHY"]
    if length(why) > widths.get("WHY", 0):
        why = [Segment(words.replace(" @ ", "@"), style) for words, style, _ in why]
    return _line(lead, cells | {"RUN": name, "CURVE": curve, "WHY": why}, widths, spacing)


@dataclass
class _Row:
    """What is kept of a run's line from one drawing to the next."""

    digits: int
    cells: dict[str, Line]
    look: object = None
    line: Line = field(default_factory=list)


class Rows:
    """Formats only the runs in view, so the length of the table costs nothing."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        # These only ever grow, so that columns keep still.
        self._needs = {title: len(title) + 1 for title in ORDER}
        self._digits = 0
        self._ends: dict[str, int] = {}
        self._rows: WeakKeyDictionary[RunSnapshot, _Row] = WeakKeyDictionary()

    def column_at(self, x: int) -> str:
        return next((title for title, end in self._ends.items() if x < end), "")

    def draw(self, runs: Sequence[RunSnapshot], width: int) -> list[Line]:
        """The heading, and a line for each run."""
        sizes = (len(number(run.best.value)) for run in runs if run.best)
        self._digits = min(max([self._digits, *sizes]), MOST_DIGITS)
        rows = [self._row(run) for run in runs]
        metrics = {run.verdict.metric.name for run in runs if run.verdict.metric}
        for spacing in (2, 1):  # columns close up before any is dropped
            widths = self._share(width - 1, metrics, spacing)
            complete = "CURVE" in widths and ("METRIC" in widths or len(metrics) < 2)
            if complete and widths.get("WHY", 0) >= min(self._needs["WHY"], LEAST_WHY + 8):
                break
        widths = {title: widths[title] for title in ORDER if title in widths}
        ends = accumulate(size + spacing for size in widths.values())
        self._ends = dict(zip(widths, ends, strict=True))

        lines = [_line(gap(1), self._heading(widths, metrics), widths, spacing)]
        for run, row in zip(runs, rows, strict=True):
            look = widths, spacing, run is self._listing.selected, run.run.name in self._listing.marks
            if row.look != look:
                row.look, row.line = look, _run_line(run, row.cells, *look)
            lines.append(row.line)
        return lines

    def _row(self, run: RunSnapshot) -> _Row:
        if run not in self._rows or self._rows[run].digits != self._digits:
            cells = {"RUN": text(run.run.name), **_cells(run, self._digits)}
            self._rows[run] = _Row(self._digits, cells)
            for title, cell in cells.items():
                self._needs[title] = max(self._needs[title], length(cell))
        return self._rows[run]

    def _heading(self, widths: dict[str, int], metrics: set[str]) -> dict[str, Line]:
        heading = {title: column_title(title, self._listing) for title in widths}
        if len(metrics) == 1 and "CURVE" in widths:
            heading["CURVE"] = text(shorten(min(metrics), widths["CURVE"]), DIM + BOLD)
        return heading

    def _share(self, width: int, metrics: set[str], spacing: int) -> dict[str, int]:
        """Hand out the width, to what matters most first."""
        needs = self._needs
        widths = {"RUN": min(needs["RUN"], LEAST_NAME), "STATE": needs["STATE"]}

        def spare() -> int:
            return width - sum(widths.values()) - spacing * (len(widths) - 1)

        def add(title: str, least: int) -> None:
            if spare() >= least + spacing:
                widths[title] = least

        def grow(title: str, most: int) -> None:
            if title in widths:
                widths[title] += max(min(most - widths[title], spare()), 0)

        add("PATIENCE", needs["PATIENCE"])
        add("BEST @ STEP", needs["BEST @ STEP"])
        add("WHY", LEAST_WHY)
        add("CURVE", LEAST_CURVE)
        grow("CURVE", LEAST_CURVE + 2)
        grow("RUN", min(needs["RUN"], width // 5))
        grow("WHY", min(needs["WHY"], LEAST_WHY + 3))
        grow("RUN", min(needs["RUN"], width // 3))
        if len(metrics) == 1:  # its name heads the curves
            grow("CURVE", min(len(min(metrics)), LEAST_CURVE + 6))
        grow("WHY", min(needs["WHY"], AMPLE_WHY))
        if len(metrics) > 1:
            add("METRIC", min(needs["METRIC"], MOST_CURVE))
        grow("RUN", needs["RUN"])
        grow("CURVE", LEAST_CURVE + 6)
        grow("WHY", needs["WHY"])
        grow("CURVE", MOST_CURVE)
        grow("WHY", width)
        return widths

"""The cells of the run table, and how its columns share a width."""

import math
from collections.abc import Sequence
from itertools import accumulate
from weakref import WeakKeyDictionary

from rich.segment import Segment

from esmon.monitor.snapshot import RunSnapshot, State
from esmon.report.text import number, printable, steps
from esmon.tui.chart.sparkline import sparkline
from esmon.tui.facts import best_of, main_series, mode_of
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
    metric, best, receipt = run.verdict.metric, best_of(run), run.mail.receipt
    # The restored step is the job's own word, and must survive a narrow column whole.
    why = f"step {receipt.restored_step}" if receipt and run.state is State.RESTORED else run.why
    at = [*text(number(best.value).rjust(digits)), *text(f" @ {steps(best.step)}", DIM)] if best else []
    exempt = text("exempt ", SECOND + BOLD) if run.exempt else []
    return {
        "STATE": [badge(run.state)],
        "METRIC": text(metric.name, DIM) if metric else [],
        "BEST @ STEP": at,
        "PATIENCE": _patience(run),
        "WHY": [*exempt, *text(why, DIM if run.state is State.QUIET else PLAIN)],
    }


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


class Rows:
    """Formats only the runs in view, so the length of the table costs nothing."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        # These only ever grow, so that columns keep still.
        self._needs = {title: len(title) + 1 for title in ORDER}
        self._digits = 0
        self._ends: dict[str, int] = {}
        self._curves: WeakKeyDictionary[RunSnapshot, tuple[int, Line]] = WeakKeyDictionary()

    def column_at(self, x: int) -> str:
        return next((title for title, end in self._ends.items() if x < end), "")

    def draw(self, runs: Sequence[RunSnapshot], width: int) -> list[Line]:
        """The heading, and a line for each run."""
        sizes = (len(number(best.value)) for best in map(best_of, runs) if best)
        self._digits = min(max([self._digits, *sizes]), MOST_DIGITS)
        rows = [self._row(run) for run in runs]
        for title, need in self._needs.items():
            self._needs[title] = max([need, *(length(row.get(title, [])) for row in rows)])
        metrics = {run.verdict.metric.name for run in runs if run.verdict.metric}
        for spacing in (2, 1):  # columns close up before any is dropped
            widths = self._share(width - 1, metrics, spacing)
            complete = "CURVE" in widths and ("METRIC" in widths or len(metrics) < 2)
            if complete and widths.get("WHY", 0) >= min(self._needs["WHY"], LEAST_WHY + 8):
                break
        widths = {title: widths[title] for title in ORDER if title in widths}
        ends = accumulate(size + spacing for size in widths.values())
        self._ends = dict(zip(widths, ends, strict=True))

        def line(lead: Segment, cells: dict[str, Line]) -> Line:
            return [
                lead,
                *join([fit(cells.get(title, []), size) for title, size in widths.items()], " " * spacing),
            ]

        lines = [line(gap(1), self._heading(widths, metrics))]
        for run, row in zip(runs, rows, strict=True):
            is_selected, is_marked = run is self._listing.selected, run.run.name in self._listing.marks
            name = fit(text(shorten(printable(run.run.name), widths["RUN"])), widths["RUN"])
            style = (SELECTED if is_selected else PLAIN) + (SECOND + BOLD if is_marked else PLAIN)
            row["RUN"] = list(Segment.apply_style(name, style))
            row["CURVE"] = self._curve(run, widths["CURVE"]) if "CURVE" in widths else []
            pointer = Segment("▸", ACCENT + BOLD) if is_selected else gap(1)
            lines.append(line(Segment("+", SECOND + BOLD) if is_marked else pointer, row))
        return lines

    def _row(self, run: RunSnapshot) -> dict[str, Line]:
        try:
            cells = _cells(run, self._digits)
        except Exception as error:  # one run must not hide the others
            cells = {"STATE": [badge(run.state)], "WHY": text(fault(error), BAD)}
        return {"RUN": text(run.run.name), **cells}

    def _heading(self, widths: dict[str, int], metrics: set[str]) -> dict[str, Line]:
        heading = {title: column_title(title, self._listing) for title in widths}
        if len(metrics) == 1 and "CURVE" in widths:
            heading["CURVE"] = text(shorten(printable(min(metrics)), widths["CURVE"]), DIM + BOLD)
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

    def _curve(self, run: RunSnapshot, width: int) -> Line:
        if run not in self._curves or self._curves[run][0] != width:
            line: Line = []
            try:
                if series := main_series(run):
                    falls = mode_of(run, series.name) == "min"
                    line = sparkline(series.current.values, width, ACCENT if run.alive else DIM, falls)
            except Exception as error:
                line = text(fault(error), BAD)
            self._curves[run] = width, line
        return self._curves[run][1]

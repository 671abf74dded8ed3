"""The cells of the run table, and how its columns share a width."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from rich.segment import Segment

from esmon.judge.verdict import Point
from esmon.monitor.snapshot import RunSnapshot, State
from esmon.report.text import number, printable, steps
from esmon.tui.chart.sparkline import sparkline
from esmon.tui.facts import lower_is_better, main_series
from esmon.tui.line import Line, fit, gap, join, length, shorten
from esmon.tui.look import ACCENT, BAD, BOLD, DIM, PLAIN, SELECTED, WARNING, badge

ORDER = ("RUN", "STATE", "METRIC", "CURVE", "BEST @ STEP", "PATIENCE", "WHY")
BAR = 5
LEAST_NAME, LEAST_CURVE, LEAST_WHY = 12, 8, 12
MOST_CURVE, AMPLE_WHY = 20, 30


def _best(run: RunSnapshot) -> Point | None:
    return run.verdict.standing.best if run.verdict.standing else None


def _cells(run: RunSnapshot, digits: int) -> dict[str, Line]:
    """All but the curve, which depends on its column's width."""
    metric, best, receipt = run.verdict.metric, _best(run), run.mail.receipt
    # The restored step is the job's own word, and must survive a narrow column whole.
    why = f"step {receipt.restored_step}" if receipt and run.state is State.RESTORED else run.why
    at = (
        [Segment(number(best.value).rjust(digits), PLAIN), Segment(f" @ {steps(best.step)}", DIM)]
        if best
        else []
    )
    return {
        "RUN": [Segment(printable(run.run.name), PLAIN)],
        "STATE": [badge(run.state)],
        "METRIC": [Segment(printable(metric.name), DIM)] if metric else [],
        "BEST @ STEP": at,
        "PATIENCE": _patience(run),
        "WHY": [Segment(printable(why), DIM if run.state is State.QUIET else PLAIN)],
    }


def _patience(run: RunSnapshot) -> Line:
    standing = run.verdict.standing
    if standing is None:
        return []
    spent = standing.waited >= standing.patience
    # Only spent patience fills the bar, and any wait shows.
    filled = BAR if spent else min(math.ceil(BAR * standing.waited / standing.patience), BAR - 1)
    style = DIM if not run.alive else BAD if spent and run.state is not State.HELD else WARNING
    count = Segment(f" {standing.waited}/{standing.patience}", PLAIN if run.alive else DIM)
    return [Segment("▰" * filled, style), Segment("▱" * (BAR - filled), DIM), count]


class Rows:
    """Formats only the runs in view, so the length of the table costs nothing."""

    def __init__(self) -> None:
        self._needs = {title: len(title) for title in ORDER}  # only ever grow, so that columns keep still
        self._digits = 0
        self._curves: WeakKeyDictionary[RunSnapshot, tuple[int, Line]] = WeakKeyDictionary()

    def draw(self, runs: Sequence[RunSnapshot], selected: RunSnapshot | None, width: int) -> list[Line]:
        """The heading, and a line for each run."""
        self._digits = max([self._digits, *(len(number(best.value)) for best in map(_best, runs) if best)])
        rows = [_cells(run, self._digits) for run in runs]
        for title, need in self._needs.items():
            self._needs[title] = max([need, *(length(row.get(title, [])) for row in rows)])
        metrics = {run.verdict.metric.name for run in runs if run.verdict.metric}
        for spacing in (2, 1):  # columns close up before any is dropped
            widths = self._share(width - 1, metrics, spacing)
            complete = "CURVE" in widths and ("METRIC" in widths or len(metrics) < 2)
            if complete and widths.get("WHY", 0) >= min(self._needs["WHY"], LEAST_WHY + 4):
                break

        heading = {title: [Segment(title, DIM + BOLD)] for title in widths}
        if len(metrics) == 1 and "CURVE" in widths:
            heading["CURVE"] = [Segment(shorten(printable(min(metrics)), widths["CURVE"]), DIM + BOLD)]
        for run, row in zip(runs, rows, strict=True):
            name = fit([Segment(shorten(row["RUN"][0].text, widths["RUN"]), PLAIN)], widths["RUN"])
            row["RUN"] = list(Segment.apply_style(name, SELECTED)) if run is selected else name
            if "CURVE" in widths:
                row["CURVE"] = self._curve(run, widths["CURVE"])
        pointers = [gap(1), *(Segment("▸", ACCENT + BOLD) if run is selected else gap(1) for run in runs)]
        return [
            [
                pointer,
                *join([fit(row[title], widths[title]) for title in ORDER if title in widths], " " * spacing),
            ]
            for pointer, row in zip(pointers, [heading, *rows], strict=True)
        ]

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
        grow("RUN", min(needs["RUN"], width // 3))
        if len(metrics) == 1:  # its name heads the curves
            grow("CURVE", min(len(min(metrics)), LEAST_CURVE + 4))
        grow("WHY", min(needs["WHY"], AMPLE_WHY))
        if len(metrics) > 1:
            add("METRIC", min(needs["METRIC"], MOST_CURVE))
        grow("RUN", needs["RUN"])
        grow("CURVE", LEAST_CURVE + 4)
        grow("WHY", needs["WHY"])
        grow("CURVE", MOST_CURVE)
        grow("WHY", width)
        return widths

    def _curve(self, run: RunSnapshot, width: int) -> Line:
        if run not in self._curves or self._curves[run][0] != width:
            series, style = main_series(run), ACCENT if run.alive else DIM
            line = (
                sparkline(series.current.values, width, style, lower_is_better(run, series.name))
                if series
                else []
            )
            self._curves[run] = width, line
        return self._curves[run][1]

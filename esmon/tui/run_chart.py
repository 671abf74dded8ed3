"""The selected run: its charts, with a caption above and the notes that explain them below."""

import textwrap

from rich.segment import Segment
from rich.style import Style

from esmon.monitor.snapshot import RunSnapshot
from esmon.report.text import number, printable
from esmon.tui.chart.plot import draw
from esmon.tui.figures import figures, mark
from esmon.tui.line import Line, flow, gap, join, shorten
from esmon.tui.look import BOLD, DIM, GOOD, PLAIN, WARNING, badge
from esmon.tui.panel import SlowPanel

LEAST_HEIGHT = 9  # for the caption, the legend, the key and a chart that can be read
TWO_CHARTS_FROM = 26


class RunChart(SlowPanel):
    def __init__(self) -> None:
        super().__init__()
        self._run: RunSnapshot | None = None

    def show(self, run: RunSnapshot | None) -> None:
        self._run = run
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        run = self._run  # read once: the screen's thread may move on meanwhile
        if run is None:
            return []
        name = Segment(shorten(printable(run.run.name), width // 2), BOLD)
        lines = [join([[name], [badge(run.state)], [Segment(printable(run.why), PLAIN)]], "  ")]
        marking = mark(run)
        below = flow(marking.key, width) + _notes(run, width, most=max(height - LEAST_HEIGHT, 0) // 3)
        room = height - len(lines) - len(below)
        charts = figures(run, marking, most=2 if room >= TWO_CHARTS_FROM else 1)
        for figure, rows in zip(
            charts, (room - room // 2, room // 2) if len(charts) > 1 else (room,), strict=False
        ):
            legend = flow(figure.legend, width)
            lines += legend + draw(figure.plot, width, rows - len(legend))
        return lines + below


def _notes(run: RunSnapshot, width: int, most: int) -> list[Line]:
    """Most important first, since only some may fit."""
    notes: list[tuple[str, Style, str]] = []
    if (receipt := run.mail.receipt) and receipt.restored_step is not None:
        scores = {receipt.metric or "value": receipt.restored_value}
        scores |= {name if "test" in name else f"test {name}": value for name, value in receipt.test.items()}
        parts = [f"{name} {number(value)}" for name, value in scores.items() if value is not None]
        notes.append(("restored", GOOD, " · ".join([f"step {receipt.restored_step}", *parts])))
    if run.verdict.refusal:
        notes.append(("not judged", WARNING, run.verdict.refusal))
    if (standing := run.verdict.standing) and not receipt:  # a job that has ended has nothing to wait for
        notes += [(hold.name, WARNING, hold.phrase) for hold in standing.holds]
    notes += [(f.code, WARNING, f.message) for f in run.verdict.findings if f.message != run.verdict.refusal]

    lines: list[Line] = []
    for label, style, text in notes:
        first, *rest = textwrap.wrap(f"{label}: {printable(text)}", max(width - 2, len(label) + 1))
        lines.append([Segment(label, style + BOLD), Segment(first.removeprefix(label), PLAIN)])
        lines += [[gap(2), Segment(more, PLAIN)] for more in rest]
    if len(lines) > most > 0:
        lines[most - 1].append(Segment(" …", DIM))
    return lines[:most]

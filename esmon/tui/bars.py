"""The lines at the top and the bottom of the screen."""

from collections import Counter

from rich.segment import Segment

from esmon.monitor.snapshot import Snapshot, State
from esmon.report.text import count, printable
from esmon.settings import Rule
from esmon.tui.line import Line, gap, join, length, shorten, spread
from esmon.tui.look import ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, SECOND, SELECTED
from esmon.tui.panel import Panel

TALLIES = (
    ("to stop", BAD + BOLD, (State.STOP_NOW,)),
    ("stopping", SECOND + BOLD, (State.REQUESTED, State.SEEN)),
    ("failed", BAD, (State.FAILED,)),
    ("restored", GOOD, (State.RESTORED,)),
)


class Bar(Panel):
    def __init__(self, armed: bool) -> None:
        super().__init__()
        self._snapshot = Snapshot(armed=armed)

    def show(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.redraw()


class TopBar(Bar):
    def __init__(self, title: str, armed: bool) -> None:
        super().__init__(armed)
        self._title = printable(title)

    def draw(self, width: int, height: int) -> list[Line]:
        runs = self._snapshot.runs
        states = Counter(run.state for run in runs)
        counts = [[Segment(count(len(runs), "run"), PLAIN)]]
        counts.append([Segment(f"{sum(run.alive for run in runs):,} live", PLAIN)])
        for words, style, tallied in TALLIES:
            if total := sum(states[state] for state in tallied):
                counts.append([Segment(f"{total:,} {words}", style)])
        # Only ON is a solid block, so that the two differ at a glance, and without colour too.
        on, off = Segment(" ● auto-stop ON ", BAD + SELECTED), Segment(" ○ auto-stop OFF ", BOLD)
        switch = [gap(1), on if self._snapshot.armed else off]
        brand, tally = [Segment(" esmon ", ACCENT + BOLD), gap(1)], [gap(2), *join(counts, " · ")]
        title = shorten(self._title, max(width - length(brand + tally + switch), 8))
        return [spread([*brand, Segment(title, BOLD), *tally], switch, width)]


class BottomBar(Bar):
    def __init__(self, rule: Rule, armed: bool) -> None:
        super().__init__(armed)
        self._rule = rule

    def draw(self, width: int, height: int) -> list[Line]:
        keys = {"↑↓": "select"} if self._snapshot.runs else {}
        if self._snapshot.problems:
            keys["p"] = "problems"
        keys["q"] = "quit (ends auto-stop)" if self._snapshot.armed else "quit"
        hints = [[Segment(key, ACCENT + BOLD), Segment(f" {does}", DIM)] for key, does in keys.items()]
        left, rule = [gap(1), *join(hints, "  ")], [Segment(f" {self._rule} ", DIM)]
        return [spread(left, rule if length(left + rule) <= width else [], width)]

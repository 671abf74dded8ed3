"""The lines at the top and the bottom of the screen."""

from collections import Counter

from rich.segment import Segment

from esmon.monitor.snapshot import Snapshot
from esmon.report.text import count, printable
from esmon.tui.keys import Key, hints, pressing
from esmon.tui.line import Line, gap, join, length, meter, shorten, spread
from esmon.tui.look import ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, SECOND, SELECTED, WARNING
from esmon.tui.panel import Panel

TALLIES = (
    ("to stop", BAD + BOLD, ("stop now",)),
    ("diverged", BAD, ("diverged",)),
    ("stopping", SECOND + BOLD, ("requested", "seen")),
    ("failed", BAD, ("failed", "dead")),
    ("stalled", WARNING, ("stalled",)),
    ("restored", GOOD, ("restored",)),
)
AMPLE_TITLE = 12
ALWAYS_HINTED = 2  # the last hints, help and the way out, stay when others do not fit


def switch(armed: bool) -> Line:
    """Only ON is a solid block, so that the two differ at a glance, and without colour too."""
    if armed:
        return [Segment(" ● auto-stop ON ", pressing("a", BAD + SELECTED))]
    return [Segment(" ○ auto-stop OFF ", pressing("a", BOLD))]


class TopBar(Panel):
    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = printable(title)
        self._snapshot: Snapshot | None = None
        self._tally: list[Line] = []
        self._corner: Line = []

    def show(self, snapshot: Snapshot, corner: Line) -> None:
        if snapshot is not self._snapshot:
            self._snapshot, self._tally = snapshot, _tally(snapshot)
        self._corner = [gap(1), *corner]
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        brand, entries = [Segment(" esmon ", ACCENT + BOLD), gap(1)], list(self._tally)
        room = width - length(brand + self._corner) - 2
        while len(entries) > 1 and length(join(entries, " · ")) > room - min(len(self._title), AMPLE_TITLE):
            del entries[1 if len(entries) == 3 else -1]  # the most urgent count outlasts that of live runs
        tally = join(entries, " · ")
        title = shorten(self._title, max(room - length(tally), 8))
        return [spread([*brand, Segment(title, BOLD), gap(2), *tally], self._corner, width)]


def _tally(snapshot: Snapshot) -> list[Line]:
    runs = snapshot.runs
    counts = [[Segment(count(len(runs), "run"), PLAIN)]]
    if snapshot.loading:
        done, total = snapshot.loading
        if not total:
            return []
        progress = [Segment("reading ", PLAIN), *meter(done / total, 10, ACCENT)]
        return [[*progress, Segment(f" {done:,}/{total:,}", PLAIN)]]
    states = Counter(str(run.state) for run in runs)
    counts.append([Segment(f"{sum(run.alive for run in runs):,} live", PLAIN)])
    for words, style, tallied in TALLIES:
        if total := sum(states[state] for state in tallied):
            counts.append([Segment(f"{total:,} {words}", style)])
    return counts


class BottomBar(Panel):
    def __init__(self) -> None:
        super().__init__()
        self._prompt: Line = []
        self._hints: list[Line] = []
        self._aside = ""

    def show(self, prompt: Line, keys: list[Key], aside: str) -> None:
        """The prompt comes first, then as many hints as fit, then `aside` if there is room."""
        self._prompt, self._hints, self._aside = prompt, hints(keys), printable(aside)
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        entries = [self._prompt, *self._hints] if self._prompt else list(self._hints)
        while length(join(entries, "  ")) >= width and len(entries) > ALWAYS_HINTED + bool(self._prompt):
            del entries[-1 - ALWAYS_HINTED]
        left, aside = [gap(1), *join(entries, "  ")], [Segment(f"  {self._aside} ", pressing("r", DIM))]
        return [spread(left, aside if length(left + aside) <= width else [], width)]

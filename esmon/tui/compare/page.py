"""The page that compares the marked runs or, with fewer than two marked, the first in the table."""

from collections import Counter
from dataclasses import replace
from functools import partial

from textual.app import ComposeResult

from esmon.monitor.snapshot import RunSnapshot
from esmon.tui.compare.picture import Comparison
from esmon.tui.compare.race import Race
from esmon.tui.desk import Desk, Page
from esmon.tui.dialogs.picker import Picker
from esmon.tui.facts import main_name
from esmon.tui.keys import Key
from esmon.tui.overview.listing import Listing
from esmon.tui.panel import SlowPanel
from esmon.tui.run.lens import Lens

STRIDE = 1 / 50  # of the axis, for each press
MOST_UNMARKED = 100
FIRST_LENS = Lens(by_time=True)
NEXT_SCALE = {None: False, False: True, True: None}


class ComparePage(Page):
    def __init__(self, desk: Desk, listing: Listing) -> None:
        super().__init__(desk)
        self._listing, self._panel = listing, SlowPanel()
        self._names: set[str] = set()
        self._left_out = 0
        self._lens = FIRST_LENS
        self._line: float | None = None

    def compose(self) -> ComposeResult:
        yield self._panel

    def choose(self) -> None:
        """The runs are fixed from here on, however the table's order changes."""
        marked = self._listing.marked
        runs = marked if len(marked) > 1 else list(dict.fromkeys([*marked, *self._listing.runs]))
        chosen = runs if runs is marked else runs[:MOST_UNMARKED]
        self._names, self._line = {run.run.name for run in chosen}, None
        self._left_out = len(runs) - len(chosen)

    def update(self) -> None:
        self._panel.show(Comparison(self._runs(), self._series(), self._lens, self._line, self._left_out))

    def targets(self) -> list[RunSnapshot]:
        return []

    def keys(self) -> list[Key]:
        lens = self._lens
        unit = "steps" if lens.by_time else "time"
        rescaled = replace(lens, log=NEXT_SCALE[lens.log])
        return [
            Key("left", partial(self._move, -STRIDE), "rank them earlier or later", "rank at"),
            Key("right", partial(self._move, STRIDE), "rank them earlier or later", "rank at"),
            Key("t", partial(self._begin, lens.on_other_axis()), "steps, or time without downtime", unit),
            Key("v", self._pick, "compare any series", "series"),
            Key("l", partial(self._look, rescaled), "linear, log or automatic scale", "log"),
            Key("m", partial(self._look, lens.smoother()), "smooth, for display only", "smooth"),
            Key("0", partial(self._begin, FIRST_LENS), "reset the view"),
        ]

    def _runs(self) -> tuple[RunSnapshot, ...]:
        return tuple(run for run in self._listing.all if run.run.name in self._names)

    def _series(self) -> str:
        """The series that the user picked, or the one that most of the runs are judged by."""
        names = Counter(filter(None, map(main_name, self._runs())))
        return self._lens.series or max(names, key=names.__getitem__, default="anything")

    def _look(self, lens: Lens) -> None:
        self._lens = lens

    def _begin(self, lens: Lens) -> None:
        """Another race, which is ranked as far as all have come."""
        self._lens, self._line = lens, None

    def _move(self, share: float) -> None:
        if self._line is None:
            race = Race(self._runs(), self._series(), self._lens.by_time)
            if not race.entrants:
                return
            low, high = race.span
            self._line = (race.common - low) / (high - low)
        self._line = min(max(self._line + share, 0), 1)

    def _pick(self) -> None:
        def chosen(name: str) -> None:
            self._begin(replace(self._lens, series=name))

        names = list(dict.fromkeys(name for run in self._runs() for name in run.run.series))
        self.desk.open(Picker(self.desk, names, self._series(), chosen))

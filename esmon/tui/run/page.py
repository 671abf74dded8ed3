"""The selected run's own page, and the keys that change how it is drawn."""

from dataclasses import replace
from functools import partial

from textual import events
from textual.app import ComposeResult

from esmon.monitor.snapshot import RunSnapshot
from esmon.series import Series
from esmon.tui.desk import Desk, Page
from esmon.tui.dialogs.details import Details
from esmon.tui.dialogs.picker import Picker
from esmon.tui.facts import mode_of
from esmon.tui.keys import Key
from esmon.tui.overview.listing import Listing
from esmon.tui.panel import SlowPanel
from esmon.tui.run.figures import shown_name, value_scale
from esmon.tui.run.lens import MOST_ZOOM, Lens
from esmon.tui.run.pictures import Study

MOVES_ACROSS = 100  # presses that take the cursor over a chart of many points
LEAP = 10


class RunPage(Page):
    def __init__(self, desk: Desk, listing: Listing) -> None:
        super().__init__(desk)
        self._listing, self._panel = listing, SlowPanel()
        self._lens = Lens()

    def compose(self) -> ComposeResult:
        yield self._panel

    def update(self) -> None:
        run = self._listing.selected
        self._panel.show(Study(run, self._lens) if run else None)

    def targets(self) -> list[RunSnapshot]:
        return [self._listing.selected] if self._listing.selected else []

    def keys(self) -> list[Key]:
        lens = self._lens
        return [
            Key("left", partial(self._move, -1), "move the cursor", "cursor"),
            Key("right", partial(self._move, 1), "move the cursor", "cursor"),
            Key("H shift+left", partial(self._move, -LEAP), "move it further"),
            Key("L shift+right", partial(self._move, LEAP), "move it further"),
            Key("b", self._to_best, "put the cursor on the best"),
            Key("+ =", partial(self._zoom, 1), "zoom at the cursor, or at the end", "zoom"),
            Key("-", partial(self._zoom, -1), "zoom at the cursor, or at the end", "zoom"),
            Key("v", self._pick, "chart any series", "series"),
            Key("t", partial(self._look, lens.on_other_axis()), "steps, or time without downtime", "time"),
            Key("l", self._switch_scale, "log or linear scale", "log"),
            Key("m", partial(self._look, lens.smoother()), "smooth, for display only", "smooth"),
            Key("0", partial(self._look, Lens()), "reset the view"),
            Key("i", self._details, "findings, journal and hyper-parameters", "details"),
            Key("down j", partial(self._listing.move, 1), "next or previous run"),
            Key("up k", partial(self._listing.move, -1), "next or previous run"),
        ]

    def on_click(self, event: events.Click) -> None:
        if run := self._listing.selected:
            point = Study(run, self._lens).point_at(*self._panel.size, event.screen_x - self._panel.region.x)
            self._look(replace(self._lens, cursor=point))
            self.desk.update()

    def _look(self, lens: Lens) -> None:
        self._lens = lens

    def _shown(self) -> Series | None:
        run = self._listing.selected
        series = run.run.series.get(shown_name(run, self._lens) or "") if run else None
        return series.current if series else None

    def _move(self, presses: int) -> None:
        """The cursor appears on the latest point."""
        if series := self._shown():
            last, cursor = len(series) - 1, self._lens.cursor
            stride = max(len(series) // 2**self._lens.zoom // MOVES_ACROSS, 1)
            moved = last if cursor is None else min(max(min(cursor, last) + presses * stride, 0), last)
            self._look(replace(self._lens, cursor=moved))

    def _to_best(self) -> None:
        run, series = self._listing.selected, self._shown()
        if run and series and (best := run.best):
            self._look(replace(self._lens, cursor=int(series.steps.searchsorted(best.step))))

    def _zoom(self, levels: int) -> None:
        series = self._shown()
        most = min(int(series.steps[-1]).bit_length(), MOST_ZOOM) if series else 0
        self._look(replace(self._lens, zoom=min(max(self._lens.zoom + levels, 0), most)))

    def _switch_scale(self) -> None:
        """To the other one than is on screen."""
        if (run := self._listing.selected) and (series := self._shown()):
            scale = value_scale([series.values], mode_of(run, series.name) == "min", self._lens.log)
            self._look(replace(self._lens, log=not scale.log))

    def _pick(self) -> None:
        def chosen(name: str) -> None:
            self._look(replace(self._lens, series=name, cursor=None, log=None))

        if run := self._listing.selected:
            self.desk.open(Picker(self.desk, list(run.run.series), shown_name(run, self._lens), chosen))

    def _details(self) -> None:
        if run := self._listing.selected:
            self.desk.open(Details(self.desk, run))

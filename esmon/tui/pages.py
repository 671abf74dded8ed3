"""The three pages, which of them is in view, and the keys that it then answers to."""

from collections.abc import Callable

from esmon.tui.acts import Acts
from esmon.tui.compare.page import ComparePage
from esmon.tui.desk import Desk, Page
from esmon.tui.keys import QUIT, Key
from esmon.tui.overview.listing import Listing
from esmon.tui.overview.page import Overview
from esmon.tui.run.page import RunPage


class Pages:
    def __init__(self, desk: Desk, title: str) -> None:
        self.listing = Listing()
        self.overview = Overview(desk, self.listing, title)
        self._run, self._compare = RunPage(desk, self.listing), ComparePage(desk, self.listing)
        self.all = self.overview, self._run, self._compare
        self.shown: Page = self.overview

    def keys(self, acts: Acts, general: list[Key], leave: Callable[[], None]) -> list[Key]:
        """Hints are shown in this order, and the first key of a name wins."""
        orders, own = acts.keys(self.shown.targets()), self.shown.keys()
        if self.shown is not self.overview:
            back = Key("escape backspace q", self._go_back, "back to the table", "back")
            keys = [*orders, *own] if acts.come_first else [*own, *orders]
            return [*keys, *general, back, Key(QUIT, leave, "quit")]
        if self.listing.runs:
            opens = Key("enter", self._open_run, "open the run", "open")
            orders = [opens, *orders, Key("c", self._open_comparison, "compare the marked runs", "compare")]
        return [*orders, *own, *general, Key(f"q {QUIT}", leave, "quit; jobs carry on", "quit")]

    def _open_run(self) -> None:
        self.listing.move(0)  # from here on the selection stays on this run
        self._turn_to(self._run)

    def _open_comparison(self) -> None:
        self._compare.choose()
        self._turn_to(self._compare)

    def _go_back(self) -> None:
        self._turn_to(self.overview)

    def _turn_to(self, page: Page) -> None:
        self.shown.display, page.display, self.shown = False, True, page

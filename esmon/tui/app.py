"""The dashboard: runs a monitor for as long as it is open, and shows what that publishes."""

import asyncio
import traceback
from typing import ClassVar

from rich.text import Text
from textual.app import App
from textual.binding import BindingType

from esmon.errors import EsmonError
from esmon.monitor.snapshot import Snapshot
from esmon.report.text import printable
from esmon.tui.feed import Feed, Source
from esmon.tui.overview import Overview
from esmon.tui.panel import Panel

SHORTEST_REST, LONGEST_REST = 0.2, 1.0  # seconds between two snapshots on screen; keys do not wait
BYTES_A_SECOND = 8000  # what a slow SSH link carries with ease
NOT_WATCHING = "esmon is no longer watching, and will stop no job."


class Dashboard(App[None]):
    CSS_PATH = "dashboard.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [("q,ctrl+c", "quit", "Quit")]

    def __init__(self, monitor: Source, title: str) -> None:
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"  # the terminal's own colours, be they dark or light
        self._feed = Feed(monitor)
        self._overview = Overview(title, monitor.rule, monitor.armed)

    def get_default_screen(self) -> Overview:
        return self._overview

    def on_ready(self) -> None:
        self.run_worker(self._follow())

    def on_unmount(self) -> None:
        self._feed.close()

    async def _follow(self) -> None:
        """However the monitor ends, so does the dashboard: it must never look armed when it is not."""
        try:
            async for snapshot in self._feed.snapshots():
                await self._show(snapshot)
        except EsmonError as error:
            self.exit(return_code=2, message=Text(f"esmon: {printable(str(error))}"))
        except Exception:
            report = "\n".join(map(printable, traceback.format_exc().splitlines()))
            self.bell()
            self.exit(return_code=1, message=Text(f"{report}\n{NOT_WATCHING}"))
        else:
            self.exit(message=Text(NOT_WATCHING))

    async def _show(self, snapshot: Snapshot) -> None:
        """Show it and rest: the more that changed on screen, the longer."""
        panels = list(self.screen.query(Panel))
        before = sum(panel.bytes_sent for panel in panels)
        self._overview.show(snapshot)
        await asyncio.sleep(SHORTEST_REST)  # the chart is drawn meanwhile
        sent = sum(panel.bytes_sent for panel in panels) - before
        await asyncio.sleep(min(sent / BYTES_A_SECOND, LONGEST_REST) - SHORTEST_REST)

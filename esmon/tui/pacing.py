"""How often the screen takes up news: the more of it changes, the more seldom."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from esmon.tui.panel import Panel

SHORTEST_REST, LONGEST_REST = 0.2, 3.0  # seconds between two snapshots on screen
BYTES_A_SECOND = 8000  # what a slow SSH link carries with ease


class Pace:
    def __init__(self) -> None:
        self._hurry = asyncio.Event()

    def hurry(self) -> None:
        """Cut the rest short."""
        self._hurry.set()

    @asynccontextmanager
    async def resting_after(self, panels: Iterable[Panel], longest: float) -> AsyncIterator[None]:
        """Rest for as long as it takes to send what the block makes the panels paint."""
        sent_before, began = {panel: panel.bytes_sent for panel in panels}, time.monotonic()
        yield
        self._hurry.clear()
        rest = SHORTEST_REST  # the charts are drawn meanwhile
        while not self._hurry.is_set() and (left := began + rest - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), left)
            sent = sum(panel.bytes_sent - before for panel, before in sent_before.items())
            rest = min(sent / BYTES_A_SECOND, longest)

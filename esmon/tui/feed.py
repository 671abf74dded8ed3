"""Carries snapshots from the monitor's thread to the screen's, without ever making the monitor wait."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Protocol

from esmon.monitor.snapshot import RunSnapshot, Snapshot
from esmon.settings import Rule

CLOSE_SECONDS = 5  # a hung network file system must not keep the user from leaving


class Source(Protocol):
    """What the dashboard needs of a monitor."""

    @property
    def rule(self) -> Rule: ...

    @property
    def armed(self) -> bool: ...

    def run(self, publish: Callable[[Snapshot], None]) -> None:
        """Block until closed, and publish each change."""

    def close(self) -> None:
        """Make `run` return. Called from another thread."""

    def use(self, rule: Rule) -> Future[None]: ...

    def preview(self, rule: Rule) -> Future[tuple[RunSnapshot, ...]]: ...


class Feed:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._thread: threading.Thread | None = None
        self._newest: Snapshot | None = None
        self._announced = False  # the screen already has a wake-up on its way

    async def snapshots(self) -> AsyncIterator[Snapshot]:
        """Start the source, and yield its newest snapshot whenever asked. Ends, or raises, as it does."""
        loop = asyncio.get_running_loop()
        news: asyncio.Queue[Snapshot | BaseException | None] = asyncio.Queue()

        def tell(item: Snapshot | BaseException | None) -> None:
            with suppress(RuntimeError):  # the screen's loop has closed
                loop.call_soon_threadsafe(news.put_nowait, item)

        def publish(snapshot: Snapshot) -> None:
            self._newest = snapshot
            if not self._announced:
                self._announced = True
                tell(snapshot)

        def run() -> None:
            try:
                self._source.run(publish)
            except BaseException as error:
                tell(error)
            else:
                tell(None)

        self._thread = threading.Thread(target=run, name="monitor", daemon=True)
        self._thread.start()
        while isinstance(item := await news.get(), Snapshot):
            self._announced = False  # before the read, so that no snapshot slips between the two
            yield self._newest or item
        if item is not None:
            raise item

    def close(self) -> None:
        self._source.close()
        if self._thread:
            self._thread.join(CLOSE_SECONDS)

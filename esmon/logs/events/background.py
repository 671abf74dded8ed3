"""One piece of work at a time, done while its caller prepares the next."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor


class Background:
    """Most files need none, so the thread and its module wait for the first piece."""

    def __init__(self) -> None:
        self._pool: ThreadPoolExecutor | None = None
        self._running: Future[None] | None = None

    def start(self, work: Callable[[], None]) -> None:
        """Waits for the piece before, which bounds what is held in memory."""
        from concurrent.futures import ThreadPoolExecutor

        self._wait()
        self._pool = self._pool or ThreadPoolExecutor(1)
        self._running = self._pool.submit(work)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
            self._wait()

    def _wait(self) -> None:
        if self._running:
            self._running.result()

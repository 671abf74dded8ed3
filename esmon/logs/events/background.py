"""One piece of work at a time, done while its caller prepares the next."""

from collections.abc import Callable
from threading import Thread


class Background:
    """An executor would take longer to import than most logs take to read."""

    def __init__(self) -> None:
        self._thread: Thread | None = None
        self._error: Exception | None = None

    def start(self, work: Callable[[], None]) -> None:
        """Waits for the piece before, which bounds what is held in memory."""
        self.close()
        self._thread = Thread(target=self._run, args=(work,), name="decoder")
        self._thread.start()

    def close(self) -> None:
        if self._thread:
            self._thread.join()
        if self._error:
            raise self._error

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self._error = error

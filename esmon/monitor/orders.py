"""Work that any thread hands to the thread that watches."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from esmon.errors import EsmonError


class Orders:
    def __init__(self) -> None:
        self.wake = threading.Event()  # there is something to do
        self.closed = threading.Event()
        self._waiting: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()

    @property
    def are_waiting(self) -> bool:
        return not self._waiting.empty()

    def give[T](self, work: Callable[[], T]) -> Future[T]:
        """The future holds an EsmonError if the order could not be carried out."""
        outcome: Future[T] = Future()
        self._waiting.put((work, outcome))
        self.wake.set()
        return outcome

    def close(self) -> None:
        self.closed.set()
        self.wake.set()

    def carry_out(self) -> None:
        while self.are_waiting:
            work, outcome = self._waiting.get()
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(work())
                except EsmonError as error:
                    outcome.set_exception(error)

"""Signals that would end a job on the spot, as an exception, so that it unwinds and leaves its receipt."""

import os
import signal
import threading
from collections.abc import Iterable

FATAL = (signal.SIGTERM, signal.SIGHUP)


class Signalled(SystemExit):
    """Exits with the status that a shell gives for the signal."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.name = signal.Signals(number).name


def catch() -> list[signal.Signals]:
    """Return the signals taken over. One that the user, nohup or a framework has claimed is left alone."""
    return _swap(FATAL, signal.SIG_DFL, _raise)


def release(numbers: Iterable[signal.Signals]) -> None:
    _swap(numbers, _raise, signal.SIG_DFL)


def _swap(numbers: Iterable[signal.Signals], old: object, new: "signal._HANDLER") -> list[signal.Signals]:
    if threading.current_thread() is not threading.main_thread():
        return []
    swapped = [number for number in numbers if signal.getsignal(number) == old]
    for number in swapped:
        signal.signal(number, new)
    return swapped


def _raise(number: int, frame: object) -> None:
    raise Signalled(number)


# A pool ends its workers with SIGTERM, and counts on their dying at once.
os.register_at_fork(after_in_child=lambda: release(FATAL))

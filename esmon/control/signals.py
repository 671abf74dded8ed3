"""Signals that would end a job on the spot, as an exception, so that it unwinds and leaves its receipt."""

import os
import signal
import threading
from collections.abc import Iterable

FATAL = (signal.SIGTERM, signal.SIGHUP)
_held: list[int] | None = None  # while a job winds up: the signals that have come meanwhile


class Signalled(SystemExit):
    """Exits with the status that a shell gives for the signal."""

    latest: "Signalled | None" = None  # unlike other exceptions, SystemExit leaves no trace for `atexit`

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.name = signal.Signals(number).name

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Signalled, (signal.Signals[self.name].value,)  # ranks tell each other


class Deferred:
    """Until released, those signals and Ctrl-C are only noted, so that the job can finish its step and save.

    A second Ctrl-C raises. A second SIGTERM does not: Slurm and torchrun each send their own.
    """

    def __init__(self) -> None:
        self.received: BaseException | None = None
        self._taken = [
            (_swap(numbers, old, self._note), old)
            for numbers, old in (
                (FATAL, signal.SIG_DFL),
                (FATAL, _raise),
                ([signal.SIGINT], signal.default_int_handler),
            )
        ]
        self._pid = os.getpid()

    def release(self) -> None:
        for numbers, old in self._taken:
            _swap(numbers, self._note, old if old is signal.default_int_handler else signal.SIG_DFL)

    def _note(self, number: int, frame: object) -> None:
        if os.getpid() != self._pid:  # a forked worker has nothing to save
            self.release()
            signal.raise_signal(number)
        elif number != signal.SIGINT:
            self.received = self.received or Signalled(number)
        elif self.received:
            raise KeyboardInterrupt
        else:
            self.received = KeyboardInterrupt()


def catch() -> list[signal.Signals]:
    """Return the signals taken over. One that the user, nohup or a framework has claimed is left alone."""
    global _held
    _held = None  # a job before this one may have swallowed its signal
    return _swap(FATAL, signal.SIG_DFL, _raise)


def hold() -> None:
    """Until `release`, none raises: the job is saving, and Slurm and `esmon run` each send their own."""
    global _held
    _held = _held or []


def release(numbers: Iterable[signal.Signals], is_exiting: bool) -> None:
    """A signal that was held takes effect now, unless the process is on its way out anyway."""
    global _held
    _swap(numbers, _raise, signal.SIG_DFL)
    held, _held = _held, None
    if held and not is_exiting:
        os.kill(os.getpid(), held[0])


def _swap(numbers: Iterable[signal.Signals], old: object, new: "signal._HANDLER") -> list[signal.Signals]:
    if threading.current_thread() is not threading.main_thread():
        return []
    swapped = [number for number in numbers if signal.getsignal(number) == old]
    for number in swapped:
        signal.signal(number, new)
    return swapped


def _raise(number: int, frame: object) -> None:
    if _held is not None:
        _held.append(number)
        return
    hold()
    Signalled.latest = Signalled(number)
    raise Signalled.latest


# A pool ends its workers with SIGTERM, and counts on their dying at once.
os.register_at_fork(after_in_child=lambda: release(FATAL, is_exiting=True))

"""Signals that would end a job on the spot, as an exception, so that it unwinds and leaves its receipt."""

import os
import signal
import threading
from collections.abc import Iterable
from types import FrameType

FATAL = (signal.SIGTERM, signal.SIGHUP)
ENDING = (*FATAL, signal.SIGINT)
_held: list[int] | None = None  # while a job winds up: the signals that have come meanwhile


class Signalled(SystemExit):
    """Exits with the status that a shell gives for the signal."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.name = signal.Signals(number).name

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Signalled, (signal.Signals[self.name].value,)  # ranks tell each other


class _Handler:
    """Stands in for the handlers of `numbers` until released.

    Only the main thread can put those back. Released from another, it steps aside when it is next called.
    """

    def __init__(self, numbers: Iterable[int]) -> None:
        self._is_released = False
        self._replaced = {number: _in_force(number) for number in numbers if is_main_thread()}
        for number in self._replaced:
            signal.signal(number, self)

    def release(self) -> None:
        self._is_released = True
        for number in self._replaced if is_main_thread() else ():
            if self._is_installed(number):
                signal.signal(number, _in_force(number))

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if not self._is_released:
            self._heed(number, frame)
        elif self._is_installed(number):
            self.release()
            signal.raise_signal(number)
        elif callable(replaced := self._replaced[number]):  # a later handler passes the signal down
            replaced(number, frame)

    def _heed(self, number: int, frame: FrameType | None) -> None:
        raise NotImplementedError

    def _is_installed(self, number: int) -> bool:
        return signal.getsignal(number) is self


class Raising(_Handler):
    """Fatal signals raise `Signalled`, unless the user, nohup or a framework has claimed them."""

    def __init__(self) -> None:
        global _held
        _held = None  # a job before this one may have swallowed its signal
        super().__init__(number for number in FATAL if _in_force(number) == signal.SIG_DFL)

    def close(self, is_exiting: bool) -> None:
        """A signal that was held takes effect now, unless the process is on its way out anyway."""
        global _held
        self.release()
        held, _held = _held, None
        if held and not is_exiting:
            os.kill(os.getpid(), held[0])

    def _heed(self, number: int, frame: FrameType | None) -> None:
        if _held is not None:
            _held.append(number)
            return
        hold()
        raise Signalled(number)


class Deferred(_Handler):
    """The signals are only noted, so that the job can finish its step and save.

    A second Ctrl-C raises. A second SIGTERM does not: Slurm and torchrun each send their own.
    """

    def __init__(self, numbers: Iterable[int]) -> None:
        self.received: BaseException | None = None
        self.overheard: BaseException | None = None  # on its way to the user's or a framework's own handler
        super().__init__(number for number in numbers if _in_force(number) not in (None, signal.SIG_IGN))

    def _heed(self, number: int, frame: FrameType | None) -> None:
        news = KeyboardInterrupt() if number == signal.SIGINT else Signalled(number)
        own = self._replaced[number]
        if callable(own) and own is not signal.default_int_handler and not isinstance(own, Raising):
            self.overheard = news
            own(number, frame)
        elif not self.received:
            self.received = news
        elif number == signal.SIGINT:
            raise news


def hold() -> None:
    """Until the job is closed, none raises: it is saving, and Slurm and `esmon run` each send their own."""
    global _held
    _held = _held or []


def _in_force(number: int) -> signal._HANDLER:
    handler = signal.getsignal(number)
    while isinstance(handler, _Handler) and handler._is_released:
        handler = handler._replaced[number]
    return handler


def is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _release_all() -> None:
    for number in ENDING:
        while isinstance(handler := _in_force(number), _Handler):
            handler.release()


# A forked worker has nothing to save, and a pool that ends it with SIGTERM counts on its dying at once.
os.register_at_fork(after_in_child=_release_all)

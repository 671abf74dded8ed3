"""A command in a process group of its own, which yet behaves as if the shell had started it."""

import os
import queue
import signal
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from esmon.errors import EsmonError
from esmon.launch.family import Family

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_TO_GROUP = (*ENDING, signal.SIGTSTP, signal.SIGWINCH)
_TO_LEADER = (signal.SIGUSR1, signal.SIGUSR2)  # these would kill data-loading workers, which have no handler
_WANTS_TERMINAL = (signal.SIGTTIN, signal.SIGTTOU)


class Child:
    def __init__(self, command: Sequence[str]) -> None:
        self.family = Family()
        self.status: int | None = None  # as a shell gives it
        self.was_signalled = False  # from outside, to end
        self._command = command
        self._caught: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._handlers: dict[int, signal._HANDLER] = {}
        self._has_terminal = False

    def __enter__(self) -> Self:
        # What nohup or `&` had ignored stays ignored, for the command too.
        heeded = [n for n in (*_TO_GROUP, *_TO_LEADER) if signal.getsignal(n) != signal.SIG_IGN]
        for number in (*heeded, signal.SIGCHLD):
            self._handlers[number] = signal.signal(number, lambda caught, _: self._caught.put(caught))
        try:
            self.pid = os.posix_spawnp(
                self._command[0],
                list(self._command),
                os.environ | {self.family.mark: "1"},
                setpgroup=0,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
            )
        except (OSError, ValueError) as error:
            self.__exit__()
            cause = getattr(error, "strerror", error)
            raise EsmonError(f"{self._command[0]} could not be started: {cause}") from None
        self.family.add(self.pid)
        self._handlers[signal.SIGTTOU] = signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        return self

    def __exit__(self, *_: object) -> None:
        self._take_terminal()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def attend(self, seconds: float) -> None:
        """Wait for a signal to pass on, or for news of the command."""
        with suppress(queue.Empty):
            self._forward(self._caught.get(timeout=seconds))
        if self.status is not None:
            return
        pid, status = os.waitpid(self.pid, os.WNOHANG | os.WUNTRACED)
        if pid and os.WIFSTOPPED(status):
            self._follow_stop(os.WSTOPSIG(status))
        elif pid:
            code = os.waitstatus_to_exitcode(status)
            self.status = code if code >= 0 else 128 - code
            self._take_terminal()

    def signal(self, number: int) -> None:
        """To its group: a launcher such as torchrun passes it on. Once that is gone, to all who are left."""
        if self.status is not None or number == signal.SIGKILL:
            self.family.signal(number)
            return
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def _forward(self, number: int) -> None:
        if number in ENDING:
            self.was_signalled = True
        if number in _TO_GROUP:
            self.signal(number)
        elif number in _TO_LEADER and self.status is None:
            os.kill(self.pid, number)

    def _follow_stop(self, number: int) -> None:
        """The command gets the terminal when it first asks for it, and Ctrl-Z suspends both of us."""
        if number in _WANTS_TERMINAL and _hand_terminal(os.getpgrp(), self.pid):
            self._has_terminal = True
        elif number in (*_WANTS_TERMINAL, signal.SIGTSTP):
            # The shell waits for our whole group, which got no signal if the command had the terminal.
            suspended = 0 if self._has_terminal else os.getpid()
            self._take_terminal()
            handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            os.kill(suspended, signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, handler)
        else:
            return
        self.signal(signal.SIGCONT)

    def _take_terminal(self) -> None:
        if self._has_terminal:
            self._has_terminal = False
            _hand_terminal(self.pid, os.getpgrp())


def _hand_terminal(giver: int, taker: int) -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        if os.tcgetpgrp(terminal.fileno()) == giver:
            os.tcsetpgrp(terminal.fileno(), taker)
            return True
    return False

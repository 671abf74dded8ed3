"""Ends a command cleanly when a signal asks it to."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


@contextmanager
def unwinding() -> Iterator[None]:
    """End as by Ctrl-C, with every clean-up run, but with status 0. A signal that nohup ignores stays so."""
    taken = [number for number in _SIGNALS if signal.getsignal(number) == signal.SIG_DFL]

    def unwind(*_: object) -> None:
        for number in taken:  # a closing terminal sends two, and the second would cut the clean-up short
            signal.signal(number, signal.SIG_IGN)
        sys.exit(0)

    for number in taken:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)

"""A line on a terminal that shows how far long work has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

REDRAW_SECONDS, BAR = 0.2, 20
_ERASE = "\r\x1b[K"


@contextmanager
def progress_line() -> Iterator[Callable[[int, int], None] | None]:
    """Gives None when standard error is no terminal. Quick work shows nothing."""
    if not sys.stderr.isatty():
        yield None
        return
    started = drawn = time.monotonic()

    def tell(done: int, total: int) -> None:
        nonlocal drawn
        if time.monotonic() - drawn >= REDRAW_SECONDS:
            drawn = time.monotonic()
            bar = "█" * (BAR * done // total)
            print(f"{_ERASE}{bar:░<{BAR}} {done:,} of {total:,} files", end="", file=sys.stderr, flush=True)

    try:
        yield tell
    finally:
        if drawn > started:
            print(_ERASE, end="", file=sys.stderr, flush=True)

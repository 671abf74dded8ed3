"""Lines to a stream that may be paused, full or closed, from a thread that must not wait for it."""

import os
import queue
import threading
import time
from collections.abc import Callable
from typing import TextIO

from esmon.report.text import count, printable

MOST_WAITING = 100_000  # lines
_DRAIN_SECONDS = 2


class Outlet:
    def __init__(
        self, stream: TextIO | None, prefix: str, on_closed: Callable[[], None] | None = None
    ) -> None:
        """`prefix` is a `time.strftime` pattern. `on_closed` is called once nobody can read any more."""
        self._stream, self._prefix, self._on_closed = stream, prefix, on_closed
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._dropped = 0
        self._thread = threading.Thread(target=self._write_all, name="outlet", daemon=True)
        self._thread.start()

    def say(self, line: str) -> None:
        if self._lines.qsize() >= MOST_WAITING:
            self._dropped += 1
            return
        if self._dropped:
            dropped, self._dropped = self._dropped, 0
            self._put(f"{count(dropped, 'line')} left out while the output was blocked")
        self._put(line)

    def close(self) -> None:
        self._lines.put(None)
        self._thread.join(_DRAIN_SECONDS)

    def _put(self, line: str) -> None:
        self._lines.put(f"{time.strftime(self._prefix)}{printable(line)}\n")

    def _write_all(self) -> None:
        for line in iter(self._lines.get, None):
            try:
                self._write(line)
            except BrokenPipeError:
                if self._on_closed:
                    self._on_closed()
            except OSError:
                continue  # a full disk may have room for the next line

    def _write(self, line: str) -> None:
        """Past the stream's buffer, whose lock a blocked write would hold against the process's exit."""
        if self._stream:
            data = line.encode(self._stream.encoding, "backslashreplace")
            while data:
                data = data[os.write(self._stream.fileno(), data) :]

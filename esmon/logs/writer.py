"""The event writer that jobs use: no thread and no timer, so a flushed value is in the file."""

import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from esmon.logs.events.checksums import framed
from esmon.logs.rivals import OWN_SUFFIX


def has_events(folder: Path) -> bool:
    return any(path.stat().st_size for path in folder.glob("*tfevents*") if path.is_file())


class EventWriter:
    """A new event file in `folder`, for a job whose first step will be `first_step` or later.

    What the folder already holds from that step on is marked as superseded.
    """

    def __init__(self, folder: Path, first_step: int = 0) -> None:
        self.restarts = first_step > 0 or has_events(folder)
        # Readers order files by name, also those of one second.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        self.path = folder / f"events.out.tfevents.{seconds}.{nanoseconds:09d}{OWN_SUFFIX}"
        self._file = self.path.open("xb", buffering=0)
        self._unwritten = bytearray()
        self._add(Event(wall_time=time.time(), file_version="brain.Event:2"))
        if self.restarts:
            start = SessionLog(status=SessionLog.START)
            self._add(Event(wall_time=time.time(), step=first_step, session_log=start))

    def add(self, step: int, values: Mapping[str, float], wall_time: float | None = None) -> None:
        now = wall_time or time.time()
        for name, value in values.items():
            event = Event(wall_time=now, step=step)
            event.summary.value.add(tag=name, simple_value=value)
            self._add(event)

    def flush(self) -> None:
        """Append everything added, in one write. After an OSError, the next flush takes up the rest."""
        while self._unwritten:
            written = self._file.write(self._unwritten)
            del self._unwritten[:written]

    def close(self) -> None:
        """Close the file. What was never flushed is dropped, and a file that is still empty is removed."""
        if not self._file.closed:
            with self._file:
                if self._file.tell() == 0:
                    self.path.unlink(missing_ok=True)

    def _add(self, event: Event) -> None:
        self._unwritten += framed(event.SerializeToString())

"""File notifications. They only hasten a look: they miss other hosts' writes, and may be refused outright."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

# Not opening or closing, which our own reads would set off.
_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]


class Hints(events.FileSystemEventHandler):
    def __init__(self, paths: Sequence[Path], wake: threading.Event) -> None:
        self._wake = wake
        self._changed: set[str] = set()
        self._lock = threading.Lock()
        self._observer = Observer()
        self._observer.start()
        # Watching a tree means walking it, which must not hold up the first look.
        threading.Thread(target=self._watch, args=(paths,), daemon=True).start()

    def take(self) -> set[str]:
        """The paths that have changed since the last call."""
        with self._lock:
            changed, self._changed = self._changed, set()
        return {os.fspath(Path(path)) for path in changed if path}

    def close(self) -> None:
        threading.Thread(target=self._observer.stop, daemon=True).start()  # it waits for a walk to end

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        with self._lock:
            self._changed.update((os.fsdecode(event.src_path), os.fsdecode(event.dest_path)))
        self._wake.set()

    def _watch(self, paths: Sequence[Path]) -> None:
        for path in paths:
            folder = path if path.is_dir() else path.parent
            with suppress(OSError):  # out of watches: polling still sees everything
                self._observer.schedule(
                    self, os.fspath(folder), recursive=folder == path, event_filter=_CHANGES
                )
